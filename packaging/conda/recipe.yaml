# rattler-build build --recipe packaging/conda
package:
  name: bigdir
  version: 0.1.0

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script:
    - CMAKE_GENERATOR=Ninja $PYTHON -m pip install . --no-deps --no-build-isolation
        --config-settings build-dir=build/recipe
        --config-settings cmake.define.CMAKE_INSTALL_LIBDIR=lib
    # The program itself takes the place of the wheel's script, and brings its manual.
    - cmake --install build/recipe --component program --prefix $PREFIX --strip
    - rm -r $SP_DIR/bigdir/bin $SP_DIR/_bigdir_command.py

requirements:
  build:
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake
    - ninja
    - pkg-config
  host:
    - pip
    - pybind11
    - python
    - scikit-build-core

    - cli11
    - fmt
    - jsoncpp
    - libabseil
    - libarchive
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
  run:
    - python

tests:
  - script:
      - bigdir create test.bigdir
      - python -c "import bigdir; bigdir.Volume('test.bigdir', writable=True).write_bytes('a', b'b')"
      - test "$(bigdir cat test.bigdir:/a)" = b

about:
  summary: A filesystem that stays fast with a hundred million files in one directory
  license: MIT
  license_file: LICENSE
