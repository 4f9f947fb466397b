# Compiler options: for all code, and for a file by its name.

add_compile_definitions(_GNU_SOURCE ET_VERSION="${PROJECT_VERSION}")
# Contraction is off so that the bits of a result do not depend on the compiler's choices.
add_compile_options(-Wall -Wextra -Wshadow -Wvla -ffp-contract=off -fno-math-errno -g)
add_link_options(LINKER:--as-needed)
if(ETUDE_WERROR)
  add_compile_options(-Werror)
endif()
if(ETUDE_SANITIZE)
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
else()
  add_compile_options(-O2)
endif()
if(ETUDE_FUZZ)
  # A short run spends most of its time building.
  add_compile_options(-O0 -gline-tables-only -fsanitize=fuzzer-no-link)
endif()

# The baseline overrides the -march of CFLAGS (conda sets one), so that the binary runs on any x86-64.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(ETUDE_X86_64 TRUE)
  add_compile_options(-march=x86-64 -mtune=generic)
endif()

set(ETUDE_OPTIONS_avx2 -mavx2 -mfma)
set(ETUDE_OPTIONS_avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
if(NOT ETUDE_SANITIZE)
  set(ETUDE_OPTIONS_hot -O3)
endif()
if(ETUDE_FUZZ)
  set(ETUDE_OPTIONS_backend -fno-sanitize=all) # it parses nothing
endif()

# Sets `out` to the C files under `folder`, less the kernels. Those named *_avx2.c and *_avx512.c get their
# instruction set, and are left out on other processors.
function(etude_sources out folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${folder}/*.c)
  list(FILTER sources EXCLUDE REGEX "/kernels/")
  if(NOT ETUDE_X86_64)
    list(FILTER sources EXCLUDE REGEX "_avx(2|512)\\.c$")
  endif()
  foreach(source ${sources})
    set(options "")
    if(source MATCHES "_(avx2|avx512)\\.c$")
      set(options ${ETUDE_OPTIONS_${CMAKE_MATCH_1}})
    endif()
    if(source MATCHES "^src/(backend/cpu|data)/")
      list(APPEND options ${ETUDE_OPTIONS_hot})
    endif()
    if(source MATCHES "^src/backend/")
      list(APPEND options ${ETUDE_OPTIONS_backend})
    endif()
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${options}")
  endforeach()
  set(${out} ${sources} PARENT_SCOPE)
endfunction()
