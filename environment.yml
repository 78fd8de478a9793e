# What building needs, from conda-forge and with no root. See docs/manual/install.md.
name: bigdir
channels: [conda-forge, nodefaults]
dependencies:
  - cmake
  - gxx
  - ninja
  - pip
  - pkg-config
  - pybind11
  - python
  - scikit-build-core

  - cli11
  - fmt
  - jsoncpp
  - libabseil
  - libarchive=*=lgpl*  # The other build links LZO, which is under the GPL.
  - libcurl
  - libfuse3
  - libsodium
  - libutf8proc
  - libzip
  - openssl
  - pugixml
  - rapidjson
  - util-linux
  - xxhash
  - zlib
  - zstd
