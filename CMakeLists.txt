cmake_minimum_required(VERSION 3.20...4.0)
project(tinydnn LANGUAGES CXX)

option(TINYDNN_SYSTEM_ONEDNN "Link an installed oneDNN 3.x instead of bundling Intel's wheel" OFF)
option(TINYDNN_QUICK_BUILD "Compile quickly, and run slowly" OFF)
option(TINYDNN_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(OpenMP REQUIRED)
include(cmake/onednn.cmake)

# A library of its own, because nanobind optimises its module for size. An archive would lose the
# kernels that only the compiler asks for, by name.
file(GLOB kernel_sources CONFIGURE_DEPENDS
     csrc/core/*.cpp csrc/loops/*.cpp csrc/onednn/*.cpp csrc/kernels/*.cpp csrc/text/*.cpp)
add_library(kernels OBJECT ${kernel_sources})
target_include_directories(kernels PUBLIC csrc)
target_link_libraries(kernels PUBLIC DNNL::dnnl OpenMP::OpenMP_CXX)
# Without errno and traps, loops with square roots and selects vectorise; NaN and infinity keep
# their meaning. Integers wrap, as PyTorch's do. Functions that pass vectors are always inlined,
# so notes about their calling convention do not apply.
target_compile_options(kernels PRIVATE -O3 -fno-math-errno -fno-trapping-math -ffp-contract=fast
                                       -fwrapv -Wall -Wextra -Wno-psabi)

file(GLOB binding_sources CONFIGURE_DEPENDS csrc/autograd/*.cpp csrc/bindings/*.cpp)
nanobind_add_module(_core NOMINSIZE ${binding_sources})
target_link_libraries(_core PRIVATE kernels)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN"
                                       INSTALL_RPATH_USE_LINK_PATH ${TINYDNN_SYSTEM_ONEDNN})
install(TARGETS _core LIBRARY DESTINATION tinydnn)

if(TINYDNN_QUICK_BUILD OR TINYDNN_SANITIZE)
  target_compile_options(kernels PUBLIC -Og)
  # Most of a build's time goes to the copies of each loop for each instruction set.
  target_compile_definitions(kernels PRIVATE flatten=noinline)
endif()

if(TINYDNN_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(kernels PUBLIC ${sanitizers} -g1)
  target_link_options(kernels PUBLIC ${sanitizers})
else() # making the stub imports the module, which would need the sanitizer's runtime
  nanobind_add_stub(stub MODULE _core OUTPUT _core.pyi PYTHON_PATH $<TARGET_FILE_DIR:_core>
                    PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/csrc/bindings/stub_patterns.txt
                    INCLUDE_PRIVATE DEPENDS _core)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi DESTINATION tinydnn)
endif()
