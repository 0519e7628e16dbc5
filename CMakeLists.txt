cmake_minimum_required(VERSION 3.21...4.0)
project(tinydnn LANGUAGES CXX)

option(TINYDNN_WITH_ONEDNN "Use oneDNN if there is one: Intel's wheel, or else the system's" ON)
option(TINYDNN_SYSTEM_ONEDNN "Link an installed oneDNN 3.x instead of bundling Intel's wheel" OFF)
option(TINYDNN_WITH_OPENMP "Use OpenMP if there is a runtime; without it, one thread computes" ON)
option(TINYDNN_QUICK_BUILD "Compile quickly, and run slowly" OFF)
option(TINYDNN_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
include(cmake/onednn.cmake)
include(cmake/openmp.cmake)

function(glob_sources result)
  list(TRANSFORM ARGN PREPEND csrc/)
  list(TRANSFORM ARGN APPEND /*.cpp)
  file(GLOB found CONFIGURE_DEPENDS ${ARGN})
  set(${result} ${found} PARENT_SCOPE)
endfunction()

glob_sources(loop_sources loops)
glob_sources(core_sources core text)
glob_sources(planner_sources kernels)
glob_sources(binding_sources autograd bindings)
glob_sources(onednn_sources onednn)
if(onednn_library)
  list(FILTER onednn_sources EXCLUDE REGEX "absent.cpp$")
else()
  list(FILTER onednn_sources INCLUDE REGEX "absent.cpp$")
endif()

# Libraries of their own, because nanobind optimises its module for size. An archive would lose the
# kernels that only the compiler asks for, by name. The loops need neither oneDNN nor OpenMP's
# runtime, so every configuration shares their objects in ccache.
add_library(loops OBJECT ${loop_sources})
add_library(kernels OBJECT ${core_sources} ${planner_sources} ${onednn_sources})
target_include_directories(loops PUBLIC csrc)
target_link_libraries(kernels PUBLIC loops PRIVATE openmp)
if(onednn_library)
  message(STATUS "tinydnn: oneDNN is ${onednn_library}")
  target_link_libraries(kernels PRIVATE DNNL::dnnl)
  target_compile_definitions(kernels PRIVATE TINYDNN_HAS_ONEDNN)
endif()
# Without errno and traps, loops with square roots and selects vectorise; NaN and infinity keep
# their meaning. Integers wrap, as PyTorch's do. Functions that pass vectors are always inlined,
# so notes about their calling convention do not apply.
foreach(library loops kernels)
  target_compile_options(${library} PRIVATE -O3 -fno-math-errno -fno-trapping-math -fwrapv
                         -ffp-contract=fast -fopenmp-simd -Wall -Wextra -Wno-psabi)
endforeach()
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # Not every instruction set can follow each `omp simd`, and `a | b ? x : y` avoids a branch.
  target_compile_options(loops PUBLIC -Wno-pass-failed -Wno-bitwise-conditional-parentheses
                                      -Wno-bitwise-instead-of-logical)
endif()

nanobind_add_module(_core NOMINSIZE ${binding_sources})
target_link_libraries(_core PRIVATE loops kernels)
if(CMAKE_SYSTEM_NAME STREQUAL Linux AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # glibc ends a thread with GCC's unwinder. If libc++'s came first, a daemon thread would crash.
  target_link_libraries(_core PRIVATE gcc_s)
endif()

# Outside the loops, most of a file's time goes to the same headers and templates, so several files
# are compiled as one. Their private names must therefore differ.
set_target_properties(kernels _core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10
                                               UNITY_BUILD_RELOCATABLE ON)

if(APPLE)
  set(beside_the_module @loader_path)
else()
  set(beside_the_module $ORIGIN)
endif()
if(onednn_library AND onednn_licences)
  install(FILES "${onednn_library}" DESTINATION tinydnn)
  install(FILES ${onednn_licences} DESTINATION tinydnn/onednn-licenses)
  set_target_properties(_core PROPERTIES INSTALL_RPATH ${beside_the_module})
else()
  set_target_properties(_core PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
install(TARGETS _core LIBRARY DESTINATION tinydnn)

if(TINYDNN_QUICK_BUILD OR TINYDNN_SANITIZE)
  target_compile_options(loops PUBLIC -Og)
  # Most of a build's time goes to the copies of each loop for each instruction set.
  target_compile_definitions(loops PRIVATE flatten=noinline)
elseif(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # What a loop calls gets the loop's instruction set only by being inlined, and Clang's `flatten`
  # goes just one call deep, so its limits are lifted. It would also unroll a loop over a vector's
  # lanes before trying to vectorise it, and then often leave it scalar.
  set(tuning -mllvm -inline-threshold=100000 -mllvm -inline-cold-callsite-threshold=100000
             -mllvm -locally-hot-callsite-threshold=100000 -mllvm -unroll-full-max-count=7)
  # These two have no vector loop that calls anything large, and would take minutes to compile.
  list(FILTER loop_sources EXCLUDE REGEX "/(index|along).cpp$")
  set_source_files_properties(${loop_sources} PROPERTIES COMPILE_OPTIONS "${tuning}")
elseif(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # On Arm, GCC moves loads early before it assigns registers, and so spills the sums of a tile. On
  # x86-64 that pass is off already.
  list(FILTER loop_sources INCLUDE REGEX "/(tiles|convolution|band_products|rows|bags).cpp$")
  set_source_files_properties(${loop_sources} PROPERTIES COMPILE_OPTIONS -fno-schedule-insns)
endif()

if(TINYDNN_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(loops PUBLIC ${sanitizers} -g1)
  target_link_options(loops PUBLIC ${sanitizers})
endif()

# Making the stub imports the module, which would need the sanitizer's runtime, or an emulator.
if(NOT TINYDNN_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  nanobind_add_stub(stub MODULE _core OUTPUT _core.pyi PYTHON_PATH $<TARGET_FILE_DIR:_core>
                    PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/csrc/bindings/stub_patterns.txt
                    INCLUDE_PRIVATE DEPENDS _core)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi DESTINATION tinydnn)
endif()
