# Finds oneDNN: Intel's wheel, or else the system's. If there is one, it defines DNNL::dnnl and sets
# `onednn_library`, and for the wheel `onednn_licences`.

if(NOT TINYDNN_WITH_ONEDNN)
  message(STATUS "tinydnn: oneDNN is turned off, so tinydnn's own loops will compute everything")
  return()
endif()

# Intel's wheels put their files outside site-packages. The result is empty if there is no such file.
function(locate_in_wheel result distribution name)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "
from importlib.metadata import files
print(next(f for f in files('${distribution}') if str(f).endswith('${name}')).locate().resolve())"
    OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(${result} "${path}" PARENT_SCOPE)
endfunction()

locate_in_wheel(header onednn-devel-cpu-gomp include/dnnl.hpp)
locate_in_wheel(library onednn-cpu-gomp libdnnl.so.3)

# A cross-compilation sees the wheel of the machine that builds.
if(header AND library AND NOT TINYDNN_SYSTEM_ONEDNN
   AND CMAKE_SYSTEM_NAME STREQUAL Linux AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  locate_in_wheel(licence onednn-cpu-gomp onednn/LICENSE)
  locate_in_wheel(notices onednn-cpu-gomp onednn/THIRD-PARTY-PROGRAMS)
  cmake_path(GET header PARENT_PATH include_directory)
  add_library(DNNL::dnnl SHARED IMPORTED)
  set_target_properties(DNNL::dnnl PROPERTIES IMPORTED_LOCATION "${library}"
                                              INTERFACE_INCLUDE_DIRECTORIES "${include_directory}")
  set(onednn_licences "${licence}" "${notices}")
else()
  # find_package would see the wheel too, in pip's temporary build folder, which is gone by the time
  # of the first import.
  locate_in_wheel(wheels_config onednn-devel-cpu-gomp dnnl-config.cmake)
  cmake_path(GET wheels_config PARENT_PATH wheels_folder)
  list(APPEND CMAKE_IGNORE_PATH ${wheels_folder})
  if(TINYDNN_SYSTEM_ONEDNN)
    find_package(dnnl 3 CONFIG REQUIRED)
  else()
    # Reading the package of a oneDNN for GPUs or TBB fails unless their development files are
    # installed, so it is judged by its text first.
    find_file(system_config dnnl-config.cmake NO_CACHE HINTS ${dnnl_DIR}
              PATHS ${CMAKE_PREFIX_PATH} ENV CMAKE_PREFIX_PATH ${CMAKE_SYSTEM_PREFIX_PATH}
              PATH_SUFFIXES lib/${CMAKE_LIBRARY_ARCHITECTURE}/cmake/dnnl lib64/cmake/dnnl lib/cmake/dnnl)
    if(system_config)
      file(STRINGS "${system_config}" runtimes REGEX "^set.DNNL_.PU_RUNTIME")
      cmake_path(GET system_config PARENT_PATH system_folder)
      if(runtimes MATCHES "GPU_RUNTIME \"OCL")
        find_package(OpenCL QUIET)
      endif()
      if(runtimes MATCHES "CPU_RUNTIME \"OMP" AND (runtimes MATCHES "GPU_RUNTIME \"NONE" OR OpenCL_FOUND))
        find_package(dnnl 3 CONFIG QUIET PATHS "${system_folder}" NO_DEFAULT_PATH)
      endif()
    endif()
  endif()
  if(NOT dnnl_FOUND)
    message(WARNING "tinydnn: no oneDNN 3.x for OpenMP was found, so tinydnn's own loops will compute "
                    "everything. To use oneDNN, install its development package and build again.")
    return()
  endif()
  get_target_property(library DNNL::dnnl LOCATION)
endif()

set(onednn_library "${library}")
# The OpenMP runtime that it is linked to, if any.
file(STRINGS "${library}" onednn_openmp REGEX "lib[gi]?omp5?[.][.0-9]*(so|dylib)" LIMIT_COUNT 1)
