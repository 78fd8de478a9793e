#pragma once

#include "ops/bulk/front.h"
#include "server/fuse/context.h"

namespace bigdir::server {

// Turns the calls of those that raise no change event into changes.
class KernelFront final : public ops::Front, public FrontCache {
 public:
  using enum Change::Kind;
  explicit KernelFront(fuse::Context& context) : context_(context) {}

  void name_changed(Ino dir, std::string_view name) override {
    if (is_cached(dir)) raise({kEntry, dir, name});
  }
  void inode_changed(Ino ino) override {
    if (is_cached(ino)) drop_contents(ino);
  }
  void drop_attributes(Ino ino) override { raise({kAttributes, ino}); }
  void drop_contents(Ino ino) override { raise({kContents, ino}); }
  void expire_name(Ino dir, std::string_view name) override { raise({kEntryStale, dir, name}); }
  void release_name(Ino dir, std::string_view name) override { raise({kEntryEvicted, dir, name}); }

 private:
  bool is_cached(Ino ino) const { return ino == kRootIno || context_.kernel_inodes.contains(ino); }
  void raise(const Change& change) { context_.invalidator.invalidate(change); }

  fuse::Context& context_;
};

}  // namespace bigdir::server
