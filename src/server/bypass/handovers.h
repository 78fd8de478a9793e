#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <optional>
#include <string>

#include "base/mutex.h"
#include "fs/local_filesystem.h"

namespace bigdir::bypass {

// Lets a client open through the mount a file that it has open in the bypass, when no path leads
// there any more or its mode forbids it. A made-up directory appears in the client's anchor, under
// a secret name and in no listing, and the file is in that. Any thread may call.
class Handovers {
 public:
  struct Offer {
    Ino anchor;
    Ino file;  // Pinned for as long as it is on offer.
    // A create gives the file with any access, so this is only for one who could have that anyway.
    bool may_create;
    uint32_t uid;  // The client's.
  };

  // Tells the kernel, some time later.
  using Invalidate = std::function<void(const Change&)>;

  Handovers(LocalFilesystem& fs, Invalidate invalidate)
      : fs_(fs), invalidate_(std::move(invalidate)) {}

  // Returns the secret name.
  std::string add(const Offer& offer);
  void remove(const std::string& name);

  // As BypassHooks::hand_over and made_up_attr.
  std::optional<Result<Attr>> resolve(Ino dir, std::string_view name, bool creates);
  std::optional<Attr> made_up_attr(Ino ino) const;

 private:
  LocalFilesystem& fs_;
  const Invalidate invalidate_;
  mutable Mutex mutex_;
  uint64_t count_ GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<std::string, Ino> directories_ GUARDED_BY(mutex_);
  absl::flat_hash_map<Ino, Offer> offers_ GUARDED_BY(mutex_);  // By made-up directory.
};

}  // namespace bigdir::bypass
