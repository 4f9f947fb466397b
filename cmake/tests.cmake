# tests/LAYER/test_NAME.c is the program test_LAYER_NAME, with the folder's other C files as helpers.

enable_testing()
file(GLOB tests CONFIGURE_DEPENDS tests/*/test_*.c)
foreach(source ${tests})
  string(REGEX MATCH "tests/([a-z]+)/test_([a-z0-9_]+)\\.c$" _ ${source})
  set(layer ${CMAKE_MATCH_1})
  set(test test_${layer}_${CMAKE_MATCH_2})
  file(GLOB helpers CONFIGURE_DEPENDS tests/${layer}/*.c tests/support/*.c)
  list(FILTER helpers EXCLUDE REGEX "/test_[^/]*$")
  add_executable(${test} ${source} ${helpers})
  target_include_directories(${test} PRIVATE tests)
  target_compile_definitions(${test} PRIVATE ET_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${test} PRIVATE et_${layer} PkgConfig::CMOCKA)
  add_test(NAME ${test} COMMAND ${test})
  # Some tests use more threads than there are cores, and idle ones that spin would starve the others.
  set_tests_properties(${test} PROPERTIES TIMEOUT 300 ENVIRONMENT OMP_WAIT_POLICY=passive)
endforeach()

foreach(allocator malloc calloc realloc aligned_alloc mmap)
  target_link_options(test_api_allocation PRIVATE LINKER:--wrap=${allocator})
endforeach()
