#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>

#include "fs/posix/ledger.h"

namespace bigdir::posix {

// Enforces the quotas of a writable store. It changes only inside write transactions, and costs
// nothing while there is no quota.
//
// What each quota has used follows from the ledger, and is then kept up to date here. Names do not
// move from one quota to another, so it can be remembered which applies to a directory.
class Quotas {
 public:
  struct Account {
    Ino dir = kNoIno;
    Quota quota;
    Account* outer = nullptr;
    Totals used;         // Files that are open but have no name count too.
    uint64_t epoch = 0;  // In which `used` is right.
  };

  explicit Quotas(const Ledger& ledger) : ledger_(ledger) {}

  Status load(ReadTransaction& tx);
  bool empty() const { return accounts_.empty(); }
  Quota quota_of(Ino dir) const;
  // From now on there is always room.
  void waive_limits() { limits_apply_ = false; }

  // These come before `admit`.
  // The innermost account at or above `dir`, or null.
  Result<Account*> account_for(ReadTransaction& tx, Ino dir);
  // The directory whose quotas apply to a file, or kNoIno.
  Ino home_of(const Inode& file) const;
  // What can still be added to `dir`, and the limits which that follows from.
  Result<Usage> room_in(ReadTransaction& tx, Ino dir);
  // EDQUOT unless there is room.
  Status check_room(ReadTransaction& tx, Ino dir, uint64_t bytes, uint64_t inodes);
  // The same for storing a range of a file.
  Status check_write(ReadTransaction& tx, const Inode& file, uint64_t offset, uint64_t length);
  // EXDEV unless the same quotas apply to both.
  Status check_move(ReadTransaction& tx, Ino from_dir, Ino to_dir);

  // These come after it.
  void charge(Ino dir, const Totals& change);
  // A file without a name goes on counting in `dir`, at its present weight, until it is released.
  void hold(const Attr& file, Ino dir);
  void release(Ino file);
  void set(Mutator& store, Ino dir, const Quota& quota);
  // Stores those that could be loaded, in place of a list that is damaged.
  void store_anew(Mutator& store) const;
  // A tree has been removed, or the quotas have changed.
  void start_over();

 private:
  struct Held {
    Ino dir;
    Totals weight;
  };

  Status update_usage(ReadTransaction& tx, Account& account);

  const Ledger& ledger_;
  std::map<Ino, Account> accounts_;
  absl::flat_hash_map<Ino, Account*> by_directory_;
  absl::flat_hash_map<Ino, Held> held_;
  uint64_t epoch_ = 1;
  bool limits_apply_ = true;
};

}  // namespace bigdir::posix
