#pragma once

#include <forward_list>
#include <vector>

#include "fs/change_event.h"
#include "fs/posix/damage.h"
#include "fs/posix/quotas.h"
#include "fs/posix/references.h"
#include "fs/posix/tree_check.h"

namespace bigdir::posix {

// The store, and all in memory that must follow its changes.
struct State {
  const std::unique_ptr<Store> store;
  Environment& environment;
  References references;
  TreeChecks tree_checks;
  ChangeFeed feed;
  Ledger ledger;
  Quotas quotas{ledger};
};

// How a name counts in the totals. It is read before that name is moved or removed.
struct Standing {
  bool is_further = false;  // Its file counts under another name.
  bool is_lost = false;
  Link heir;     // The further name that takes this one's place, if there is one.
  Totals below;  // What a directory has folded.
};

class Update;

// Makes the changes of an admitted Update, and records them for its change event.
class Editor {
 public:
  // For data, properties and orphans. Inodes and entries go through the calls below.
  Mutator& store;
  // The time of the change, read when it is first needed: after whatever may restart.
  Time now();

  void put(const Inode& inode, Change::Kind changed = Change::Kind::kAttributes);
  // Puts a file whose contents have changed since it weighed `before`.
  void put_contents(const Inode& file, const Totals& before);
  // Puts an inode that has just lost a name, or destroys it if nothing else leads to it.
  void drop_link(Inode& inode);

  // These leave it to the caller to `put` the directory.
  // Points `name` at `child`, and puts that. `old` is the name's entry, whose position is kept.
  void attach(Inode& dir, std::string_view name, const std::optional<Entry>& old, Inode& child,
              const Standing& standing = {});
  // Accounts for `child` leaving `dir`, but changes neither the entry nor the child's link count.
  void detach(Inode& dir, const Entry& entry, Inode& child, const Standing& standing);
  // The same for a name that the child loses for good, with its link.
  void displace(Inode& dir, const Entry& entry, Inode& child, const Standing& standing);
  void remove_entry(Inode& dir, const Entry& entry);
  // Removes a name, and with it a link of what it leads to.
  void unlink(Inode& dir, const Entry& entry, Target& target, const Standing& standing);

 private:
  friend Update;
  Editor(Update& update, Mutator& mutator) : store(mutator), update_(update) {}
  void charge(Ino dir, const Totals& change);

  Update& update_;
  std::optional<Time> now_;
};

// A write transaction on behalf of a caller, followed by its change event.
class Update {
 public:
  Update(State& state, const Caller& caller)
      : state_(state),
        caller_(caller),
        records_(caller.client != Client::kKernel && state.feed.has_subscriber()) {}

  // As Store::update. `body` is given a ReadTransaction, and must `admit` before it can change.
  template <class Body>
  auto run(Body body) {
    auto result = state_.store->update([&](WriteTransaction& tx) {
      tx_ = &tx;
      auto outcome = body(static_cast<ReadTransaction&>(tx));
      if (admitted_ != nullptr) state_.ledger.save(*admitted_);
      return outcome;
    });
    if (std::exchange(admitted_, nullptr) != nullptr) finish();
    if (!result.ok() && is_hidden_by_erofs(result.error())) result = Error(EROFS);
    return result;
  }
  void prefetch(Ino dir, std::string_view name) { tx_->prefetch(dir, name); }
  // These come before a change to an inode, or to the name that has `entry`. See Client::kBypass.
  Status claim(Ino ino) const {
    return caller_.client == Client::kBypass && has_lookups(ino) ? Error(Error::kKernelOnly)
                                                                 : Status();
  }
  Status claim(Ino dir, std::string_view name, const std::optional<Entry>& entry) const;
  // `inode` is what `entry` leads to.
  Status read_standing(Ino dir, const Entry& entry, const Inode& inode, Standing& standing) {
    const bool is_plain = inode.attr.links == 1 && state_.quotas.empty();
    return is_plain ? Status() : read_notes(dir, entry, inode, standing);
  }
  Result<Editor> admit(Demand demand) {
    admitted_ = TRY(tx_->admit(demand));
    return Editor(*this, *admitted_);
  }

 private:
  friend Editor;
  bool has_lookups(Ino ino) const { return ino == kRootIno || state_.references.contains(ino); }
  bool may_be_cached(Ino ino) const { return records_ && has_lookups(ino); }
  void record(Change change);
  Status read_notes(Ino dir, const Entry& entry, const Inode& inode, Standing& standing);
  void finish();
  // Linux reports a read-only filesystem before a lack of permission.
  bool is_hidden_by_erofs(const Error& error) const;

  State& state_;
  const Caller& caller_;
  const bool records_;
  WriteTransaction* tx_ = nullptr;
  Mutator* admitted_ = nullptr;
  std::vector<Change> changes_;
  std::forward_list<std::string> names_;  // What `changes_` point to.
};

}  // namespace bigdir::posix
