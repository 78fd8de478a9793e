#pragma once

#include <unistd.h>

#include <atomic>
#include <functional>
#include <optional>

#include "base/sharded_counter.h"
#include "server/bypass/handovers.h"
#include "server/bypass/peer.h"
#include "server/bypass/update_count.h"
#include "server/bypass/write_behind.h"

namespace bigdir::bypass {

// What the kernel has of a file.
enum class InKernel : uint8_t { kNothing, kInode, kPages };

// What all the sessions of one mount share. Any thread may use it.
struct Mount {
  // The kernel changes no file whose owner or group is outside the server's user namespace.
  bool has_ids_of(const Attr& attr) const {
    return users.contains(attr.uid) && groups.contains(attr.gid);
  }

  LocalFilesystem& fs;
  const NegativeEntries& negative_entries;
  const std::function<InKernel(Ino)> in_kernel;
  // Whether the kernel, or the FUSE adapter, makes changes durable before they return.
  const std::function<bool()> is_synchronous;
  const std::function<bool()> is_oversubscribed;
  // For a follower: whether the epochs will be raised before it moves on.
  const std::function<bool()> is_delegating;
  // Ends the life of all that the other clients have cached.
  const std::function<void(const Channel&)> expire_other_caches;
  const Handovers::Invalidate invalidate;
  const WriteBehind::OnLoss on_loss;
  const Traits traits = fs.traits();
  std::string device;   // As in the mount table. Set before the first session.
  Ino root = kRootIno;  // The directory that is mounted. Likewise.

  const IdMap users{"/proc/self/uid_map"};
  const IdMap groups{"/proc/self/gid_map"};
  // Whether a security module gives files attributes of its own.
  const bool has_labels =
      ::access("/sys/fs/selinux/enforce", F_OK) == 0 || ::access("/sys/fs/smackfs/load", F_OK) == 0;
  Handovers handovers{fs, invalidate};
  WriteBehind write_behind{fs, on_loss};

  UpdateCount updates;
  ShardedCounter calls;
  std::array<std::atomic<uint64_t>, kFallbackNames.size()> fallbacks{};
};

}  // namespace bigdir::bypass
