if(BIGDIR_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  foreach(guide Environment Mail Training)
    add_test(NAME guides.${guide}
      COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/guides_test.py ${guide})
    set_tests_properties(guides.${guide} PROPERTIES
      ENVIRONMENT "PYTHONPATH=${bigdir_BINARY_DIR}/python;BIGDIR=$<TARGET_FILE:bigdir>"
      TIMEOUT 300 SKIP_REGULAR_EXPRESSION "skipped=")
  endforeach()
endif()
