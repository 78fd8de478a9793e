#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace bigdir::fuzz {

using Seeds = std::vector<std::string>;

// `run` takes any bytes, and aborts on a finding.
struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  Seeds (*seeds)();
};

extern const Target kSuperblock;  // The superblock area, and the superblock.
extern const Target kLog;         // Recovery: the log's blocks and records, and the usage table.
extern const Target kNode;        // Blocks, tree nodes, and the records of files in them.
extern const Target kRun;         // The name index.
extern const Target kCipher;      // The envelope, the wrapped key, and sealed blocks.
extern const Target kOptions;     // What follows -o.
extern const Target kVolume;      // A whole volume: checked, salvaged, walked and changed.
extern const Target kBypass;      // The server's side of the shared memory.

inline constexpr const Target* kTargets[] = {&kSuperblock, &kLog,     &kNode,   &kRun,
                                             &kCipher,     &kOptions, &kVolume, &kBypass};

}  // namespace bigdir::fuzz
