# The build without root: conda env create -f environment.yml && conda activate etude && make
name: etude
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - sysroot_linux-64=2.28 # so that the result runs on glibc 2.28 and later
  - cmake
  - make
  - ninja
  - pkg-config
  - onednn=3.*=omp_* # the OpenMP build, whose threads Etude shares
  - jansson
  - libcurl
  - libjpeg-turbo
  - libpng
  - sqlite
  - libutf8proc
  - pcre2
  - xxhash
  - yaml
  - zlib
  - zstd
  # For `make test`.
  - cmocka
  - python=3.12
