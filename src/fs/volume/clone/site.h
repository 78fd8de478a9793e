#pragma once

#include "engine/backend/inbox.h"
#include "engine/superblock.h"
#include "fs/volume/volume.h"

namespace bigdir::cloning {

// Where volumes are: files and buckets, or a simulation. A location is an absolute path or an
// address. `cipher`, unless it is null, is that of a volume with the same key. Any thread may call.
class Site {
 public:
  virtual ~Site() = default;

  // These two give a clone without its parent. The second is for writing, and does not wait.
  virtual Result<std::unique_ptr<Backend>> open(const std::string& location, OpenMode mode,
                                                const Cipher* cipher) = 0;
  virtual Result<std::unique_ptr<Backend>> try_lock(const std::string& location,
                                                    const Cipher* cipher) = 0;
  virtual Result<std::unique_ptr<Backend>> create(const std::string& location,
                                                  const Cipher* cipher) = 0;
  // For a volume that is closed, and has no segments.
  virtual Status remove(const std::string& location) = 0;
  virtual Result<std::unique_ptr<Inbox>> open_inbox(const std::string& location) = 0;
  virtual Result<VolumeOptions> options_for(const std::string& location) = 0;
  virtual Environment& environment() = 0;
};

// How the volume at `from` records where `target` is: as it is, and for two files also relative to
// `from`, so that they can move together, or be on a share that is mounted in several places.
Result<std::string> refer_to(const std::string& target, const std::string& from);
// Where to look, in order.
std::vector<std::string> places_of(std::string_view reference, const std::string& from);
// The one to show.
std::string place_named_by(std::string_view reference);

Result<Superblock> superblock_of(Backend& backend);
// Whether trying again, or elsewhere, may do better.
bool is_transient(const Error& error);

// Joins a clone to its parent, and returns any other volume as it is. ENOLINK says why a clone
// cannot be used: it was merged or released, or its parent is gone.
Result<std::unique_ptr<Backend>> add_ancestors(Site& site, std::unique_ptr<Backend> backend,
                                               const std::string& location);

}  // namespace bigdir::cloning
