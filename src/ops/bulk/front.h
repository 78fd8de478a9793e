#pragma once

#include <functional>

#include "fs/bulk.h"

namespace bigdir::ops {

// What keeps copies of a filesystem's replies, and must hear of changes made behind its back. This
// base class is for a filesystem that is not mounted.
class Front {
 public:
  virtual ~Front() = default;

  // Passes on any writes that it still holds.
  virtual void write_back() {}
  virtual void name_changed(Ino /*dir*/, std::string_view /*name*/) {}
  virtual void inode_changed(Ino /*ino*/) {}
  // Returns once it shows every change that it has heard of.
  virtual void settle() {}
};

using CheckWanted = absl::FunctionRef<Status()>;
using IsMeant = absl::FunctionRef<bool(const Attr&)>;

// Bulk::remove, told to `front`.
inline Result<Freed> remove_and_tell(Bulk& bulk, const Credentials& who, Ino dir,
                                     std::string_view name, Reach reach, Front& front,
                                     CheckWanted check_wanted, IsMeant is_meant) {
  struct Observer final : RemovalObserver {
    Observer(Front& told, CheckWanted asked, IsMeant test)
        : front(told), ask(asked), is_meant(test) {}
    bool means(const Attr& attr) override { return is_meant(attr); }
    Status check_wanted() override { return ask(); }
    void unlinked(Ino ino) override { front.inode_changed(ino); }

    Front& front;
    CheckWanted ask;
    IsMeant is_meant;
  } observer(front, check_wanted, is_meant);
  Result<Freed> freed = bulk.remove(who, dir, name, reach, observer);
  if (freed.ok()) front.name_changed(dir, name);
  return freed;
}

}  // namespace bigdir::ops
