#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <list>
#include <memory>

#include "fs/proxy/scan.h"
#include "fs/proxy/xattr_cache.h"

namespace bigdir::proxy {

struct Node;

// When a request to the source began. Its answer holds until `expires`, unless what it asked about
// was changed after `tick`.
struct Moment {
  uint64_t tick = 0;
  Duration expires{};
};

// All the bytes of a small file.
struct Contents {
  std::string bytes;
  Duration expires{};
  uint32_t edition = 0;
};

// An open file. One that was opened on cached contents has no `file` until it needs one.
struct Handle {
  int flags = 0;
  std::shared_ptr<SourceFile> file;
  std::shared_ptr<const Contents> contents;
  bool flocked = false;
  bool resting = false;  // It writes, but `file` is for the moment one that only reads.

  // Leaves what it had in `opened`, to be closed without the lock.
  void take(std::shared_ptr<SourceFile>& opened) {
    file.swap(opened);
    resting = false;
  }
  bool lacks_file() const { return !file || resting; }
  bool writes() const { return (flags & O_ACCMODE) != O_RDONLY; }
};

// Holds one owner's byte-range locks on the source.
struct Locker {
  std::shared_ptr<SourceFile> file;
  const Handle* opened_through = nullptr;
};

// What only files that have been read or opened need, and symbolic links.
struct Body {
  std::vector<Handle*> handles;
  absl::flat_hash_map<LockOwner, Locker> lockers;
  std::shared_ptr<const Contents> contents;  // Or the target of a link.
  std::list<Node*>::iterator contents_age;
  Duration pages_expire{};  // The kernel's.
  Duration pages_dropped{};
  uint32_t pages_edition = 0;
  uint32_t writers = 0;
  uint64_t opened_tick = 0;
  bool pages_trusted = false;  // Any change since they were dropped shows in the attributes.
  bool loading = false;
  bool guessed = false;
};

struct Directory {
  struct Child {
    Node* node = nullptr;
    Duration expires{};
  };

  absl::flat_hash_map<std::string, Child> children;
  // The names of children that folding changes, by the checksum of the result.
  absl::btree_set<std::pair<uint64_t, std::string>> unfolded;
  std::vector<std::weak_ptr<Scan>> scans;  // All that are alive, since each must hear of changes.
  std::weak_ptr<Scan> latest;
  std::shared_ptr<Scan> kept;  // The latest, while there is room for it.
  std::list<Node*>::iterator kept_age;
  // Scans and absences that expire no later than this are known to have missed a change.
  Duration outdated{};
  bool changed_here = false;  // Since its attributes were fetched.

  // The directory itself on the source, while it is open, has no name or is shut in.
  std::shared_ptr<SourceFile> pin;
  uint32_t openers = 0;
  bool shut_in = false;  // Its parent may not be searched.

  std::string last_looked_up;
  uint64_t last_lookup = 0;  // Its number among all lookups.
};

// What is known of one inode of the source; or, with a mode of zero, that a name does not exist.
struct Node {
  struct Name {
    Node* directory;
    std::string text;
  };

  Ino ino() const { return attr.ino; }
  bool exists() const { return attr.mode != 0; }
  bool is_open() const {
    return directory ? directory->openers > 0 : body && !body->handles.empty();
  }
  // Open on the source, which can then give its number to no other.
  bool is_pinned() const {
    if (directory) return directory->pin != nullptr;
    return body &&
           std::ranges::any_of(body->handles, [](const Handle* h) { return h->file != nullptr; });
  }
  bool has_writers() const { return body && body->writers > 0; }
  Body& ensure_body() { return *(body ? body : body = std::make_unique<Body>()); }

  SourceAttr attr;
  Duration expires{};
  absl::InlinedVector<Name, 1> names;  // The one confirmed last comes last.
  std::unique_ptr<Directory> directory;
  std::unique_ptr<Body> body;
  std::unique_ptr<Xattrs> xattrs;
  std::list<Node>::iterator age;
  uint64_t holds = 0;
  uint32_t edition = 0;  // Rises whenever the bytes may have changed.
  uint8_t granted = 0;   // Bits of access(2), as fresh as the attributes.
  bool guessed = false;  // Until a caller uses it.
  bool gleaned = false;  // Likewise.
  bool removed_here = false;
  bool set_aside = false;  // Found not to be evictable.
  bool releasing = false;  // The front end has been asked to give up its holds.
};

}  // namespace bigdir::proxy
