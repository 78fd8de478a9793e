#pragma once

#include <forward_list>
#include <vector>

#include "fs/change_event.h"
#include "fs/posix/damage.h"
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
  // Puts an inode that has just lost a name, or destroys it if nothing else leads to it.
  void drop_link(Inode& inode);

  // These four leave it to the caller to `put` the directory.
  // Points `name` at `child`, and puts that. `old` is the name's entry, whose position is kept.
  void attach(Inode& dir, std::string_view name, const std::optional<Entry>& old, Inode& child);
  // Accounts for `child` leaving `dir`, but changes neither the entry nor the child's link count.
  void detach(Inode& dir, Inode& child);
  void remove_entry(Inode& dir, const Entry& entry);
  // Removes a name, and with it a link of what it leads to.
  void unlink(Inode& dir, const Entry& entry, Target& target);

 private:
  friend Update;
  Editor(Update& update, Mutator& mutator) : store(mutator), update_(update) {}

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
      return body(static_cast<ReadTransaction&>(tx));
    });
    if (std::exchange(is_admitted_, false)) raise_event();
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
  Result<Editor> admit(Demand demand) {
    Mutator* mutator = TRY(tx_->admit(demand));
    is_admitted_ = true;
    return Editor(*this, *mutator);
  }

 private:
  friend Editor;
  bool has_lookups(Ino ino) const { return ino == kRootIno || state_.references.contains(ino); }
  bool may_be_cached(Ino ino) const { return records_ && has_lookups(ino); }
  void record(Change change);
  void raise_event();
  // Linux reports a read-only filesystem before a lack of permission.
  bool is_hidden_by_erofs(const Error& error) const;

  State& state_;
  const Caller& caller_;
  const bool records_;
  WriteTransaction* tx_ = nullptr;
  bool is_admitted_ = false;
  std::vector<Change> changes_;
  std::forward_list<std::string> names_;  // What `changes_` point to.
};

}  // namespace bigdir::posix
