# The program `faults`, which fails each write and allocation of a small run in turn.

etude_sources(fault_sources tests/faults)
add_executable(faults ${fault_sources})
target_include_directories(faults PRIVATE tests)
target_compile_definitions(faults PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/tests/cli/fixtures/1")
target_link_libraries(faults PRIVATE et_api)
foreach(call malloc calloc realloc reallocarray aligned_alloc memfd_create pthread_create mmap munmap
    open close write pwrite fsync fdatasync mkdir mkostemp rename symlink unlink unlinkat remove truncate
    ftruncate posix_fallocate futimens)
  target_link_options(faults PRIVATE LINKER:--wrap=${call})
endforeach()

# A sample, of every so many writes and allocations, and a smaller one where the leak check slows each trial.
# `make bench PARTS=faults` tries many more.
function(etude_fault_test run writes allocations)
  set(first 1)
  if(ETUDE_SANITIZE)
    math(EXPR writes "2 * ${writes} + 1")
    math(EXPR allocations "2 * ${allocations} + 1")
    set(first 2)
  endif()
  add_test(NAME faults_${run} COMMAND faults ${run} ${writes} ${allocations} ${first})
  set_tests_properties(faults_${run} PROPERTIES TIMEOUT 300)
endfunction()

etude_fault_test(table 5 307)
etude_fault_test(images 11 701)
etude_fault_test(inspection 11 3001)
etude_fault_test(serving 3 97)
etude_fault_test(pretrained 97 11003)
if(CURL_FOUND AND CURL_INCLUDE_DIRS)
  etude_mock_curl(faults)
  etude_fault_test(download 8 61)
endif()
