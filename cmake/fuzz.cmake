# The libFuzzer targets. Other builds only declare the objects, so that the linters know how they compile.

etude_sources(fuzz_sources tests/fuzz)
if(ETUDE_FUZZ)
  list(APPEND fuzz_sources ${command_sources})
  list(REMOVE_ITEM fuzz_sources src/cli/main.c)
  add_executable(fuzz ${fuzz_sources})
  etude_mock_curl(fuzz)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzz OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
endif()
target_include_directories(fuzz PRIVATE tests)
target_link_libraries(fuzz PRIVATE et_api)
