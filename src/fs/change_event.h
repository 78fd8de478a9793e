#pragma once

#include <span>
#include <string_view>

#include "fs/types.h"

namespace bigdir {

// The way by which a call reaches a filesystem.
enum class Client : uint8_t {
  kDirect,  // A verb, a library, or the filesystem's own background work.
  kKernel,  // The kernel updates its caches for its own calls.
};

// Something that a cache of a filesystem's replies must drop.
struct Change {
  enum class Kind : uint8_t {
    kAttributes,  // Extended ones included.
    kContents,    // And attributes.
    kName,        // In the directory `ino`, it was added or removed, or leads to another inode.
    kNameExpired  // It may have changed in a shared filesystem, and must be looked up again.
  };

  Kind kind;
  Ino ino;
  std::string_view name;
};

// What one transaction changed. It leaves out inodes that have no lookup count, other than the
// root, and the names in them: nobody can have cached those.
struct ChangeEvent {
  Client client = Client::kDirect;
  std::span<const Change> changes;
};

class ChangeSubscriber {
 public:
  // Called by the thread that made the change, before its call returns. A local filesystem holds no
  // lock then, and raises no event for Client::kKernel. Only kContents may wait for other calls.
  virtual void on_change(const ChangeEvent& event) = 0;

 protected:
  ~ChangeSubscriber() = default;
};

}  // namespace bigdir
