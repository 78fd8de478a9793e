#include "fs/posix/batch.h"

#include "fs/posix/posix_filesystem.h"

namespace bigdir::posix {
namespace {

constinit thread_local Batch* current_batch = nullptr;

}  // namespace

Batch::Batch(LocalFilesystem& fs) : state_(static_cast<PosixFilesystem&>(fs).state_) {
  CHECK(std::exchange(current_batch, this) == nullptr);
}

Batch::~Batch() {
  current_batch = nullptr;
  for (const auto& [kind, ino, name] : withheld_) state_.feed.raise(Change{kind, ino, name});
  state_.feed.flush();
}

Batch* Batch::current() { return current_batch; }

void Batch::withhold(std::span<const Change> changes) {
  for (const auto& [kind, ino, name] : changes) withheld_.push_back({kind, ino, std::string(name)});
}

void Batch::collect_writes(Ino ino) {
  if (ino != kNoIno && state_.references.contains(ino))
    state_.feed.raise(Change{Change::Kind::kContents, ino});
}

Status Batch::assign(Ino ino, const Attr& like, std::string_view xattrs) {
  const Caller caller = Caller::checked();
  Update update(state_, caller);
  return update.run([&](ReadTransaction& tx) -> Status {
    Inode inode = TRY(tx.inode(ino));
    Attr& attr = inode.attr;
    Editor editor = TRY(update.admit({.bytes = xattrs.size()}));
    const Totals before = weight_of(attr);
    attr.mode = like.mode;
    attr.uid = like.uid;
    attr.gid = like.gid;
    attr.atime = like.atime;
    attr.mtime = like.mtime;
    attr.ctime = editor.now();
    editor.store.set_property(inode, Property::kXattrs, xattrs);
    if (S_ISREG(attr.mode)) {
      attr.size = like.size;
      attr.blocks = like.blocks;
      editor.put_contents(inode, before);
    } else {
      editor.put(inode);
    }
    state_.tree_checks.note_change(inode);
    return {};
  });
}

}  // namespace bigdir::posix
