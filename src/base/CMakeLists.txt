bigdir_layer(base Threads::Threads fmt::fmt PkgConfig::xxhash
  absl::btree absl::flat_hash_map absl::flat_hash_set absl::function_ref absl::inlined_vector
  absl::strings absl::time)
