# The distribution's Python, unless one is named or is building a wheel.
if(NOT DEFINED Python_EXECUTABLE AND EXISTS /usr/bin/python3)
  set(Python_EXECUTABLE /usr/bin/python3 CACHE FILEPATH "The Python to build the module for")
endif()
find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 2.10 CONFIG REQUIRED)

# The package is laid out under python/ in the build directory, ready for PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/bigdir)
pybind11_add_module(bigdir_python NO_EXTRAS dataset.cpp gil.cpp native.cpp)
bigdir_configure(bigdir_python)
target_link_libraries(bigdir_python PRIVATE bigdir_lib absl::strings)
target_link_options(bigdir_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(bigdir_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} bigdir/*.py bigdir/*.pyi)
foreach(source IN LISTS sources)
  configure_file(${source} ${source} COPYONLY)
endforeach()
