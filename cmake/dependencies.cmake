# Finds every library, and names all that are missing at once, with the command that installs them.

if(DEFINED ENV{CONDA_PREFIX})
  list(APPEND CMAKE_PREFIX_PATH $ENV{CONDA_PREFIX})
endif()

macro(etude_require found name debian_package)
  if(NOT ${found})
    list(APPEND missing_names ${name})
    list(APPEND missing_packages ${debian_package})
  endif()
endmacro()

macro(etude_require_module prefix module debian_package)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(${prefix} QUIET IMPORTED_TARGET ${module})
  endif()
  etude_require(${prefix}_FOUND ${module} ${debian_package})
endmacro()

find_package(PkgConfig QUIET)
etude_require(PKG_CONFIG_FOUND pkg-config pkg-config)
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(OpenMP QUIET COMPONENTS C)
etude_require(OpenMP_C_FOUND OpenMP libomp-dev)
etude_require_module(JANSSON jansson libjansson-dev)
etude_require_module(JPEG libjpeg libjpeg-dev)
etude_require_module(PNG libpng libpng-dev)
etude_require_module(PCRE2 libpcre2-8 libpcre2-dev)
etude_require_module(SQLITE sqlite3 libsqlite3-dev)
etude_require_module(UTF8PROC libutf8proc libutf8proc-dev)
etude_require_module(XXHASH libxxhash libxxhash-dev)
etude_require_module(YAML yaml-0.1 libyaml-dev)
etude_require_module(ZLIB zlib zlib1g-dev)
etude_require_module(ZSTD libzstd libzstd-dev)
if(ETUDE_TESTS)
  etude_require_module(CMOCKA cmocka libcmocka-dev)
endif()

# oneDNN's own CMake package is not used: Debian's asks for a C++ compiler and the OpenCL headers.
find_library(DNNL_LIBRARY dnnl)
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.h)
if(DNNL_LIBRARY AND DNNL_INCLUDE_DIR)
  set(DNNL_FOUND TRUE)
endif()
etude_require(DNNL_FOUND oneDNN libdnnl-dev)

if(missing_names)
  list(JOIN missing_names ", " missing_names)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "Missing: ${missing_names}.\n"
    "On Debian or Ubuntu:\n  sudo apt-get install ${missing_packages}\n"
    "Without root:\n  conda env create -f environment.yml && conda activate etude\n")
endif()

add_library(oneDNN INTERFACE IMPORTED)
target_include_directories(oneDNN INTERFACE ${DNNL_INCLUDE_DIR})
target_link_libraries(oneDNN INTERFACE ${DNNL_LIBRARY})
