#pragma once

#include <sys/stat.h>

#include <array>
#include <cstdint>
#include <limits>

#include "base/environment.h"
#include "base/units.h"

namespace bigdir {

// An inode's number. Numbers are never reused.
enum class Ino : uint64_t {};
inline constexpr Ino kNoIno{0};
inline constexpr Ino kRootIno{1};

// An entry's place in its directory's listing.
enum class Position : uint64_t {};
inline constexpr Position kListingStart{0};
inline constexpr Position kDotPosition{1};
inline constexpr Position kDotDotPosition{2};
inline constexpr Position kFirstNamePosition{3};

// The type bits of a mode, with the values of `d_type`.
enum class FileType : uint8_t {
  kFifo = 1,
  kCharDevice = 2,
  kDirectory = 4,
  kBlockDevice = 6,
  kRegular = 8,
  kSymlink = 10,
  kSocket = 12,
};

constexpr FileType type_of_mode(uint32_t mode) {
  return static_cast<FileType>((mode & S_IFMT) >> 12);
}

inline constexpr uint64_t kMaxNameBytes = 255;
inline constexpr uint64_t kMaxSymlinkBytes = 4095;
inline constexpr uint64_t kMaxFileBytes = std::numeric_limits<int64_t>::max();
// The unit in which files hold data or holes.
inline constexpr uint64_t kPageBytes = 4096;
inline constexpr uint64_t kBlocksPerPage = kPageBytes / S_BLKSIZE;
inline constexpr uint32_t kNanosecondsPerSecond = 1'000'000'000;

// How long a reply may be reused without asking again. It is no property of the file, so it never
// makes two replies unequal.
struct Lifetime {
  Duration left = Duration::max();

  friend bool operator==(const Lifetime& /*a*/, const Lifetime& /*b*/) { return true; }
};

struct Attr {
  Ino ino = kNoIno;
  uint32_t mode = 0;
  uint32_t links = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint64_t device = 0;
  uint64_t size = 0;
  uint64_t blocks = 0;  // Of 512 bytes.
  Time atime;
  Time mtime;
  Time ctime;
  // Only a proxy sets the first, and only it and a follower the second.
  Ino source_ino = kNoIno;
  Lifetime lifetime;

  // The number that stat and listings show.
  Ino shown_ino() const { return source_ino == kNoIno ? ino : source_ino; }
  FileType type() const { return type_of_mode(mode); }
  bool is_directory() const { return S_ISDIR(mode); }
  friend bool operator==(const Attr&, const Attr&) = default;
};

// What statfs reports.
struct Usage {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
  uint64_t inodes = 0;
  uint64_t free_inodes = 0;
};

// What lseek looks for.
enum class Seek : uint8_t { kData, kHole };

struct CopyRange {
  uint64_t from_offset = 0;
  uint64_t to_offset = 0;
  uint64_t length = 0;
};

// Where a page of a file is kept, in a store that never changes.
struct Locator {
  std::array<uint32_t, 7> place{};  // Means something only to that store.
  uint32_t size = 0;                // Of the page.
};

}  // namespace bigdir
