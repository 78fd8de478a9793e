# The layers, from the bottom up. docs/internals/architecture.md says what each is for.
set(BIGDIR_GROUPS base engine fs ops server client)

bigdir_layer(base LIBRARIES Threads::Threads fmt::fmt PkgConfig::mount PkgConfig::utf8proc
  PkgConfig::xxhash absl::btree absl::flat_hash_map absl::flat_hash_set absl::function_ref
  absl::inlined_vector absl::strings absl::time)

bigdir_layer(engine/backend USES base)
bigdir_layer(engine/backend/file USES backend)
bigdir_layer(engine/backend/cache USES file)
bigdir_layer(engine/backend/s3 USES backend
  LIBRARIES CURL::libcurl OpenSSL::Crypto PkgConfig::jsoncpp PkgConfig::pugixml)
bigdir_layer(engine/segment USES backend LIBRARIES OpenSSL::Crypto PkgConfig::sodium PkgConfig::zstd)
bigdir_layer(engine/btree USES segment)
bigdir_layer(engine USES btree)

bigdir_layer(fs USES base)
bigdir_layer(fs/posix USES fs)
bigdir_layer(fs/ram USES posix)
bigdir_layer(fs/volume PARTS name_index USES posix engine)
bigdir_layer(fs/volume/check USES volume)
bigdir_layer(fs/volume/clone USES volume)
bigdir_layer(fs/proxy USES fs)
bigdir_layer(fs/source USES ram volume check clone proxy file cache s3)

bigdir_layer(ops/path USES fs)
bigdir_layer(ops/bulk USES path)
bigdir_layer(ops/archive USES bulk
  LIBRARIES PkgConfig::libarchive PkgConfig::libzip PkgConfig::zlib PkgConfig::zstd)

bigdir_layer(client/lib USES archive source)
add_subdirectory(client/lib)

if(BIGDIR_PROGRAM)
  bigdir_layer(server/control USES bulk)
  bigdir_layer(server/fuse USES fs LIBRARIES PkgConfig::fuse3 PkgConfig::sodium)
  bigdir_layer(server/bypass PARTS protocol USES fuse)
  bigdir_layer(server USES control bypass)

  bigdir_layer(client/preload/plan USES base LIBRARIES ${CMAKE_DL_LIBS})
  if(BIGDIR_BYPASS)
    add_subdirectory(client/preload)
  endif()

  bigdir_layer(client/cli USES archive server source plan LIBRARIES CLI11::CLI11 PkgConfig::rapidjson)
  target_compile_definitions(bigdir_cli PRIVATE BIGDIR_VERSION="${bigdir_VERSION}"
    BIGDIR_PRELOAD_FROM_BINDIR="${BIGDIR_PRELOAD_FROM_BINDIR}")
  # CLI11 is slow to compile, so it stays in one unit. That must be optimised like the rest: the
  # linker may take its copy of any inline function, such as std::string's, for the whole program.
  set_source_files_properties(client/cli/cli.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

  add_executable(bigdir client/cli/program/main.cpp)
  bigdir_configure(bigdir)
  target_link_libraries(bigdir PRIVATE bigdir_cli)
  if(BIGDIR_BYPASS)
    add_dependencies(bigdir bigdir_preload)
  endif()
  set_target_properties(bigdir PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${bigdir_BINARY_DIR})
endif()
