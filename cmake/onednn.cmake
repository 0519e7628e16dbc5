# Defines DNNL::dnnl, and installs the library beside the extension unless it is the system's.

if(TINYDNN_SYSTEM_ONEDNN)
  find_package(dnnl 3 CONFIG REQUIRED)
  return()
endif()

# Intel's wheels put their files outside site-packages. find_package would see them too, but in
# pip's temporary build folder, which is gone by the time of the first import.
function(locate_in_wheel result distribution name)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "
from importlib.metadata import files
print(next(f for f in files('${distribution}') if str(f).endswith('${name}')).locate().resolve())"
    OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "${name} is missing: install ${distribution} (Linux x86-64 only), "
                        "or build with -DTINYDNN_SYSTEM_ONEDNN=ON")
  endif()
  set(${result} "${path}" PARENT_SCOPE)
endfunction()

locate_in_wheel(header onednn-devel-cpu-gomp include/dnnl.hpp)
locate_in_wheel(library onednn-cpu-gomp libdnnl.so.3)
locate_in_wheel(licence onednn-cpu-gomp onednn/LICENSE)
locate_in_wheel(notices onednn-cpu-gomp onednn/THIRD-PARTY-PROGRAMS)
cmake_path(GET header PARENT_PATH include_directory)

add_library(DNNL::dnnl SHARED IMPORTED)
set_target_properties(DNNL::dnnl PROPERTIES IMPORTED_LOCATION "${library}"
                                            INTERFACE_INCLUDE_DIRECTORIES "${include_directory}")
install(FILES "${library}" DESTINATION tinydnn)
install(FILES "${licence}" "${notices}" DESTINATION tinydnn/onednn-licenses)
