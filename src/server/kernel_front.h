#pragma once

#include "ops/bulk/front.h"
#include "server/fuse/context.h"
#include "server/fuse/notifier.h"

namespace bigdir::server {

// Has the kernel drop what a verb has made untrue. It can have cached nothing about an inode that
// it does not hold, nor any name in one, so most changes cost no notice. For one thread.
class KernelFront final : public ops::Front {
 public:
  KernelFront(fuse::Context& context, fuse::Notifier& notifier)
      : context_(context), notifier_(notifier) {}

  void write_back() override;
  void name_changed(Ino dir, std::string_view name) override;
  void inode_changed(Ino ino) override;
  void settle() override;

 private:
  bool is_held(Ino ino) const;
  void leave_directory();

  fuse::Context& context_;
  fuse::Notifier& notifier_;
  Ino changed_dir_ = kNoIno;  // One notice covers a run of changes to it.
};

}  // namespace bigdir::server
