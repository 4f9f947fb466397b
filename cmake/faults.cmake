# The program `faults`, which fails each write and allocation of a small run in turn.

etude_sources(fault_sources tests/faults)
add_executable(faults ${fault_sources})
target_include_directories(faults PRIVATE tests)
target_link_libraries(faults PRIVATE et_api)
foreach(call malloc calloc realloc reallocarray aligned_alloc memfd_create pthread_create mmap munmap
    open close write pwrite fsync fdatasync mkdir mkostemp rename unlink unlinkat remove truncate ftruncate
    posix_fallocate futimens)
  target_link_options(faults PRIVATE LINKER:--wrap=${call})
endforeach()

# A sample, smaller where the leak check slows each trial. `make bench PARTS=faults` tries many more.
foreach(run table images)
  if(ETUDE_SANITIZE)
    add_test(NAME faults_${run} COMMAND faults ${run} 13 401 2)
  else()
    add_test(NAME faults_${run} COMMAND faults ${run} 3 211 1)
  endif()
  set_tests_properties(faults_${run} PROPERTIES TIMEOUT 300)
endforeach()

# Each of these trials also times steps, so there are fewer.
add_test(NAME faults_inspection COMMAND faults inspection 11 3001 2)
set_tests_properties(faults_inspection PROPERTIES TIMEOUT 300)

add_test(NAME faults_serving COMMAND faults serving 3 97 1)
set_tests_properties(faults_serving PROPERTIES TIMEOUT 300)
