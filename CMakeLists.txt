cmake_minimum_required(VERSION 3.16)
project(etude VERSION 0.1.0 DESCRIPTION "Trains and tunes neural networks" LANGUAGES C)

option(ETUDE_TESTS "Build the tests (needs cmocka)" ON)
option(ETUDE_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(ETUDE_FUZZ "Build for libFuzzer (needs clang and ETUDE_SANITIZE)" OFF)
option(ETUDE_HOST_ONLY "Leave out the kernels that this processor cannot run, for a quicker build" OFF)
option(ETUDE_WERROR "Treat warnings as errors" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/dependencies.cmake)
include(cmake/compiler.cmake)

# One static library per folder of src/, linked to the layers that it uses.
function(etude_layer name)
  etude_sources(sources src/${name})
  list(TRANSFORM ARGN PREPEND et_)
  add_library(et_${name} STATIC ${sources})
  target_link_libraries(et_${name} PUBLIC ${ARGN})
endfunction()

etude_layer(base)
target_include_directories(et_base PUBLIC src include)
target_link_libraries(et_base PUBLIC PkgConfig::JANSSON PkgConfig::XXHASH OpenMP::OpenMP_C Threads::Threads m)
etude_layer(ledger base)
etude_layer(config base)
target_link_libraries(et_config PUBLIC PkgConfig::YAML)
include(cmake/comm.cmake)
etude_layer(data config ledger)
target_link_libraries(et_data PUBLIC PkgConfig::JPEG PkgConfig::PNG PkgConfig::UTF8PROC PkgConfig::ZLIB PkgConfig::ZSTD PkgConfig::PCRE2)
include(cmake/hub.cmake)
etude_layer(graph base)
etude_layer(backend graph ledger)
target_link_libraries(et_backend PUBLIC oneDNN)
include(cmake/kernels.cmake)
etude_layer(model backend data)
target_link_libraries(et_model PUBLIC PkgConfig::PCRE2)
etude_layer(train model comm)
etude_layer(tune train)
target_link_libraries(et_tune PUBLIC PkgConfig::SQLITE)
etude_layer(report tune)
include(cmake/page.cmake)
target_link_libraries(et_report PUBLIC PkgConfig::UTF8PROC)
etude_layer(api report)

add_library(libetude SHARED $<TARGET_OBJECTS:et_api>)
# No release breaks the interface, so programs find every later one under the same name.
set_target_properties(libetude PROPERTIES OUTPUT_NAME etude SOVERSION 0
                                          LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
target_link_libraries(libetude PRIVATE et_report)
target_link_options(libetude PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)

# The command holds its own copy of the library: it starts sooner, and runs from any folder.
etude_sources(command_sources src/cli)
list(REMOVE_ITEM command_sources src/cli/manual.c)
add_executable(etude ${command_sources})
target_link_libraries(etude PRIVATE et_api)

include(cmake/install.cmake)

add_executable(floor EXCLUDE_FROM_ALL bench/floor.c)
target_link_libraries(floor PRIVATE et_base oneDNN)
add_executable(open_table EXCLUDE_FROM_ALL bench/open_table.c)
target_link_libraries(open_table PRIVATE et_data)

include(cmake/fuzz.cmake)
if(ETUDE_TESTS)
  include(cmake/tests.cmake)
  include(cmake/faults.cmake)
endif()
