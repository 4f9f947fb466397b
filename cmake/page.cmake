# The report's style sheet, as the bytes of an initialiser.

set(style ${PROJECT_SOURCE_DIR}/src/report/page/style.css)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${style})
file(READ ${style} bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes ${bytes})
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/generated/page_style.h CONTENT "#define PAGE_STYLE ${bytes}\n")
