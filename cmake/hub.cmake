# Downloads from the hub. Only libcurl's header is needed here: the library is loaded when a download starts.

find_package(CURL QUIET)
if(CURL_FOUND AND CURL_INCLUDE_DIRS)
  if(SKBUILD)
    get_filename_component(CURL_LIBRARIES "${CURL_LIBRARIES}" NAME) # a wheel goes to other machines
  endif()
  target_include_directories(et_data SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
  set_source_files_properties(src/data/hub/http.c PROPERTIES
    COMPILE_DEFINITIONS "ET_HAVE_CURL;ET_CURL_PATH=\"${CURL_LIBRARIES}\"")
  target_link_libraries(et_data PUBLIC ${CMAKE_DL_LIBS})
else()
  message(STATUS "Without libcurl (libcurl4-openssl-dev), pretrained models come only from folders and the cache")
endif()

# Makes a test program's downloads go to tests/support/mock_curl.c.
function(etude_mock_curl program)
  target_sources(${program} PRIVATE tests/support/mock_curl.c)
  target_include_directories(${program} SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
  target_link_libraries(${program} PRIVATE -Wl,--wrap=dlopen,--export-dynamic)
endfunction()

# Prints a tokenizer's ids, for the tests and the benchmark that compare them with the `tokenizers` package's.
add_executable(tokenize bench/tokenize.c)
target_link_libraries(tokenize PRIVATE et_data)
if(NOT ETUDE_TESTS)
  set_target_properties(tokenize PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
