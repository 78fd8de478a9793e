#pragma once

#include <string>

#include "base/process_id.h"
#include "engine/backend/s3/client.h"

namespace bigdir::s3 {

inline constexpr char kSuperblockName[] = "bigdir.root";

// The writer that has the volume, or had it last.
struct LeaseHolder {
  enum class State : uint8_t { kGone, kWriting, kClosing };

  State state = State::kGone;
  uint64_t id = 0;  // Random for each writer.
  ProcessId process;
  Duration lease{};
  int64_t renewed = 0;  // In seconds since 1970, by its own clock.
};

// The one object that is ever replaced. docs/internals/s3.md has the bytes.
struct SuperblockObject {
  // Part of each segment's name, so that no name is reused even if the volume is made again.
  uint64_t volume_id = 0;
  // Rises with each write, so that no two versions have one ETag.
  uint64_t sequence = 0;
  uint64_t segment_bytes = 0;
  LeaseHolder holder;
  std::string superblock;  // Empty until the volume is complete.
};

std::string encode(const SuperblockObject& object);

struct FetchedSuperblock {
  SuperblockObject object;
  Version version;
  std::optional<Duration> age;
};

// ENOENT if there is none.
Result<FetchedSuperblock> fetch_superblock(Client& client, const Deadline& deadline);

// What the names of a volume's segments begin with.
std::string segment_folder(uint64_t volume_id);
std::string segment_name(uint64_t volume_id, uint64_t serial);

}  // namespace bigdir::s3
