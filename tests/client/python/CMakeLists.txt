if(BIGDIR_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_test(NAME python.volume COMMAND Python::Interpreter -B -m unittest
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(python.volume PROPERTIES
    ENVIRONMENT "PYTHONPATH=${bigdir_BINARY_DIR}/python;BIGDIR=$<TARGET_FILE:bigdir>" TIMEOUT 300)
  add_test(NAME python.fsspec COMMAND Python::Interpreter -B fsspec_suite.py
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(python.fsspec PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77
    ENVIRONMENT "PYTHONPATH=${bigdir_BINARY_DIR}/python:${bigdir_SOURCE_DIR}/build/python-packages")
endif()
