#pragma once

#include <string>

#include "fs/filesystem.h"
#include "fs/posix/update.h"

namespace bigdir::posix {

// Refuses what is wrong wherever it is to be made.
Status check_request(const NewInode& what);

// An inode that is about to be made. `what` has passed `check_request`.
class PendingInode {
 public:
  explicit PendingInode(const NewInode& what) : what_(what) {}

  // Works out its owner, mode and ACLs, and checks that the caller may make such a file.
  Status prepare(ReadTransaction& tx, const Caller& caller, const Inode& dir);
  Demand demand() const { return {inode.attr.size + xattrs_.size() + what_.contents.size()}; }
  // Only storing the contents can fail. The caller must `put` the inode.
  Status create(Editor& editor);

  Inode inode;

 private:
  // Narrows the mode by the directory's default ACL, or else by the umask.
  Status inherit_acl(ReadTransaction& tx, const Inode& dir, uint32_t umask);

  const NewInode& what_;
  std::string xattrs_;
};

}  // namespace bigdir::posix
