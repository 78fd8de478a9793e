#pragma once

#include "fs/volume/rig/sim_volume.h"

namespace bigdir::test {

inline constexpr const char* kSampleSnapshot = "before";

// Makes a file in `dir`, without keeping a hold on it.
Result<Ino> add_file(Filesystem& fs, Ino dir, std::string_view name,
                     std::string_view contents = {});
Result<Ino> add_directory(Filesystem& fs, Ino dir, std::string_view name);
// The inode at a path such as "a/b".
Result<Ino> ino_at(Filesystem& fs, std::string_view path);
// Bytes that do not compress, and differ with the seed.
std::string noise(uint64_t seed, size_t length);

enum class Ending : uint8_t {
  kClosed,
  kKilled,  // After a sync. It leaves a log and an orphan.
};

// A small volume with every kind of record, a tree of several levels, and a snapshot:
//
//   /data  /sparse  /tagged  /soft  /pipe  /device  /deep/er/linked = /linked  /many/file-N
Result<std::shared_ptr<SimDisk>> make_sample_volume(Ending ending, bool compress = false,
                                                    bool mirrors = true, bool encrypts = false);

}  // namespace bigdir::test
