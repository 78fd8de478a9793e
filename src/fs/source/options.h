#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "base/result.h"

namespace bigdir {

class Cipher;

enum class SourceKind : uint8_t { kMemory, kVolume, kDirectory };

// "mem:", "a volume" or "a directory".
std::string_view describe(SourceKind kind);

// docs/manual/usage.md says what each means. Those left empty get defaults that suit the machine.
struct SourceOptions {
  bool read_only = false;
  bool xattrs = true;
  bool compress = false;  // For a new volume.
  std::optional<uint64_t> size_bytes;
  std::optional<uint64_t> memory_bytes;

  std::optional<uint64_t> dirty_bytes;
  std::optional<uint64_t> dirhash_min_bytes;
  std::optional<uint64_t> dirhash_max_bytes;
  std::string snapshot;
  bool branch = false;
  std::string branch_location;  // Not an option. If it is empty, a new one is chosen.
  // These three are not options: a mount sets them. A verb sees one state of a bucket throughout.
  bool mounted = false;
  bool follow = false;
  bool file_clock = false;  // The kernel dates some changes, so the rest must go by its clock.
  // Nor is this. A reader that does not follow sees the state of this superblock, not the newest.
  std::string superblock;
  std::optional<Duration> lease;
  std::optional<Duration> grace;
  bool encrypt = false;
  std::string passphrase;  // The contents of `key_file`.
  // Not an option: that of an open volume whose key this one shares, as a copy or a clone does. It
  // takes the place of a passphrase, and a new volume gets the other's.
  const Cipher* cipher = nullptr;
  std::optional<Duration> wait;
  std::string cache;  // An absolute path, or empty for none.
  std::optional<uint64_t> cache_bytes;

  std::optional<Duration> stale;
  std::optional<Duration> timeout;
  std::optional<unsigned> threads;
  bool read_ahead = true;
  bool close_to_open = true;
};

// Applies one option, written NAME or NAME=VALUE. Refuses one that is unknown, has a bad value, or
// means nothing to this kind of source.
Status apply_source_option(SourceOptions& options, SourceKind kind, std::string_view option);

// The `memory=` in force, on a machine that lets this process use `usable_bytes`.
uint64_t memory_budget(const SourceOptions& options, uint64_t usable_bytes);

// How many inodes the kernel may keep references to. Their records fit the eighth of the budget
// that a volume leaves free, and on its side the kernel spends about as much on them as the whole
// budget.
constexpr uint64_t max_cached_inodes(uint64_t budget_bytes) { return budget_bytes / 1024; }

}  // namespace bigdir
