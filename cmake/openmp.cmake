# Chooses the OpenMP runtime. The target `openmp` stands for it, and is empty if there is none.
#
# It must be oneDNN's: with a second runtime, two sets of threads would compete for the cores, and
# oneDNN's would neither follow set_num_threads nor be released before a fork. Intel's wheel, Linux
# distributions and PyTorch all use GCC's libgomp, so a Clang build calls that too where it can.

add_library(openmp INTERFACE)

if(TINYDNN_WITH_OPENMP AND CMAKE_CXX_COMPILER_ID MATCHES Clang AND NOT onednn_openmp MATCHES "libi?omp")
  include(CheckCXXSourceCompiles)
  set(CMAKE_REQUIRED_LIBRARIES -l:libgomp.so.1)
  check_cxx_source_compiles([[
    extern "C" int omp_pause_resource_all(int);
    int main() { return omp_pause_resource_all(1); }]] TINYDNN_HAS_LIBGOMP)
  unset(CMAKE_REQUIRED_LIBRARIES)
  if(TINYDNN_HAS_LIBGOMP)
    target_link_libraries(openmp INTERFACE -l:libgomp.so.1)
    target_compile_definitions(openmp INTERFACE TINYDNN_LIBGOMP)
    message(STATUS "tinydnn: the OpenMP runtime is libgomp")
    return()
  endif()
endif()

if(TINYDNN_WITH_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
endif()
if(OpenMP_CXX_FOUND)
  target_link_libraries(openmp INTERFACE OpenMP::OpenMP_CXX)
elseif(TINYDNN_SYSTEM_ONEDNN)
  message(FATAL_ERROR "tinydnn: oneDNN needs OpenMP; install the compiler's OpenMP runtime.")
else()
  message(WARNING "tinydnn: this build has no OpenMP, so it will compute on one thread, and "
                  "without oneDNN.")
  set(onednn_library "")
endif()
