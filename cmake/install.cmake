# What `make install` and pip install. No file names the prefix, so the tree can be moved. The folders are fixed: the
# library starts its trial workers from ../bin, and the command loads the MPI modules from ../lib.

add_executable(manual src/cli/manual.c src/cli/commands.c src/cli/words.c)
target_include_directories(manual PRIVATE src include)
target_link_libraries(manual PRIVATE libetude)
add_custom_command(OUTPUT etude.1 COMMAND manual > etude.1 DEPENDS manual)
add_custom_target(man_page ALL DEPENDS etude.1)

set(programs etude)
foreach(module etude_openmpi etude_mpich)
  if(TARGET ${module})
    list(APPEND programs ${module})
  endif()
endforeach()
# Libraries from outside the system's folders, such as conda's, are found where the build found them.
set_target_properties(libetude ${programs} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${programs} RUNTIME DESTINATION bin LIBRARY DESTINATION lib)

if(SKBUILD)
  install(TARGETS libetude LIBRARY DESTINATION lib NAMELINK_SKIP) # a wheel cannot hold links
  install(FILES ${PROJECT_BINARY_DIR}/etude.1 DESTINATION ${SKBUILD_DATA_DIR}/share/man/man1)
  return()
endif()

set_target_properties(libetude PROPERTIES VERSION ${PROJECT_VERSION} EXPORT_NAME etude)
install(TARGETS libetude EXPORT etude LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY include/etude DESTINATION include)
install(FILES ${PROJECT_BINARY_DIR}/etude.1 DESTINATION share/man/man1)
install(DIRECTORY docs examples DESTINATION share/doc/etude PATTERN __pycache__ EXCLUDE)
install(FILES CONTRIBUTING.md LICENSE README.md DESTINATION share/doc/etude)

configure_file(cmake/etude.pc.in etude.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/etude.pc DESTINATION lib/pkgconfig)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(etude-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT etude FILE etude-config.cmake NAMESPACE etude:: DESTINATION lib/cmake/etude)
install(FILES ${PROJECT_BINARY_DIR}/etude-config-version.cmake DESTINATION lib/cmake/etude)
