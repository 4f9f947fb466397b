# tests/LAYER/test_NAME.c is the program test_LAYER_NAME, with the folder's other C files as helpers.

function(etude_test_helpers layer)
  file(GLOB helpers CONFIGURE_DEPENDS tests/${layer}/*.c)
  list(FILTER helpers EXCLUDE REGEX "/test_[^/]*$")
  if(helpers)
    add_library(helpers_${layer} STATIC ${helpers})
    set(scope PUBLIC)
  else()
    add_library(helpers_${layer} INTERFACE)
    set(scope INTERFACE)
  endif()
  target_include_directories(helpers_${layer} ${scope} tests)
  target_compile_definitions(helpers_${layer} ${scope} ET_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(helpers_${layer} ${scope} et_${layer} PkgConfig::CMOCKA)
endfunction()

file(GLOB case_sources CONFIGURE_DEPENDS tests/backend/cases_*.c)
etude_list_header(case_families.h CASE_FAMILIES "^const op_cases ([a-z0-9_]+)_cases" ${case_sources})

file(GLOB op_sources CONFIGURE_DEPENDS src/graph/ops/*.c)
etude_list_header(all_ops.h ALL_OPS "^const et_op et_op_([a-z0-9_]+) =" ${op_sources})

enable_testing()
file(GLOB tests CONFIGURE_DEPENDS tests/*/test_*.c)
foreach(source ${tests})
  string(REGEX MATCH "tests/([a-z]+)/test_([a-z0-9_]+)\\.c$" _ ${source})
  set(layer ${CMAKE_MATCH_1})
  set(test test_${layer}_${CMAKE_MATCH_2})
  if(NOT TARGET helpers_${layer})
    etude_test_helpers(${layer})
  endif()
  add_executable(${test} ${source})
  target_link_libraries(${test} PRIVATE helpers_${layer})
  add_test(NAME ${test} COMMAND ${test})
  # Some tests use more threads than there are cores, and idle ones that spin would starve the others.
  set_tests_properties(${test} PROPERTIES TIMEOUT 300 ENVIRONMENT OMP_WAIT_POLICY=passive)
endforeach()

foreach(allocator malloc calloc realloc aligned_alloc mmap)
  target_link_options(test_api_allocation PRIVATE LINKER:--wrap=${allocator})
endforeach()

target_sources(test_api_data PRIVATE tests/faults/inject.c)
target_link_options(test_api_data PRIVATE $<TARGET_PROPERTY:faults,LINK_OPTIONS>)

# Tests and benchmarks compile these themselves. The target tells the linters how.
add_library(loose_programs OBJECT EXCLUDE_FROM_ALL bench/one_row.c examples/library/serve.c tests/cli/delays.c)
target_link_libraries(loose_programs PRIVATE et_base)
