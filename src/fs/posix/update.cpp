#include "fs/posix/update.h"

#include "fs/posix/batch.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {

Time Editor::now() {
  if (!now_) now_ = update_.caller_.called_at;
  if (!now_) now_ = update_.state_.environment.now();
  return *now_;
}

void Editor::put(const Inode& inode, Change::Kind changed) {
  store.put(inode);
  if (update_.may_be_cached(inode.ino())) update_.record({changed, inode.ino()});
}

void Editor::put_contents(const Inode& file, const Totals& before) {
  put(file, Change::Kind::kContents);
  const Totals change = weight_of(file.attr) += -before;
  if (change == Totals()) return;
  if (file.attr.links > 0) return charge(file.parent, change);
  Quotas& quotas = update_.state_.quotas;
  if (!quotas.empty()) quotas.hold(file.attr, quotas.home_of(file));
}

void Editor::charge(Ino dir, const Totals& change) {
  State& state = update_.state_;
  state.ledger.add(store, dir, change);
  if (!state.quotas.empty()) state.quotas.charge(dir, change);
}

void Editor::drop_link(Inode& inode) {
  State& state = update_.state_;
  if (inode.attr.is_directory()) {
    // One that still has a size has lost entries.
    if (inode.attr.size > 0) state.ledger.set_counted(store, false);
    state.ledger.forget(store, inode.ino());
    state.quotas.set(store, inode.ino(), {});
  }
  if (!inode.attr.is_directory() && inode.attr.links > 1) {
    --inode.attr.links;
    put(inode);
  } else if (state.references.keep_as_orphan(inode.ino())) {
    if (!state.quotas.empty() && S_ISREG(inode.attr.mode))
      state.quotas.hold(inode.attr, inode.parent);
    inode.attr.links = 0;
    put(inode);
    store.add_orphan(inode.ino());
  } else {
    store.destroy(inode);
  }
}

void Editor::attach(Inode& dir, std::string_view name, const std::optional<Entry>& old,
                    Inode& child, const Standing& standing) {
  Totals change = standing.is_further ? Totals{.further_names = 1} : weight_of(child.attr);
  Link link{dir.ino()};
  if (old) {
    link.position = old->position;
    store.retarget_entry(dir, *old, child.ino(), child.attr.type());
  } else {
    link.position = store.add_entry(dir, name, child.ino(), child.attr.type());
    change.apparent_bytes += name.size() + kEntryOverheadBytes;
  }
  charge(dir.ino(), change);
  if (standing.is_further) {
    store.put_note(further_name_key(child.ino(), link), encode_link(link).view());
  } else {
    child.parent = link.dir;
    child.position = link.position;
  }
  if (child.attr.is_directory()) {
    ++dir.attr.links;
    update_.state_.ledger.add(store, dir.ino(), standing.below);
  } else if (child.attr.links > 1) {
    dir.holds_linked_file = true;
  }
  mark_modified(dir, now());
  update_.state_.tree_checks.note_change(dir);
  child.attr.ctime = now();
  put(child);
  // That the name was missing may be cached too.
  if (update_.may_be_cached(dir.ino())) update_.record({Change::Kind::kEntry, dir.ino(), name});
}

void Editor::detach(Inode& dir, const Entry& entry, Inode& child, const Standing& standing) {
  Ledger& ledger = update_.state_.ledger;
  if (standing.is_lost) {
    ledger.set_counted(store, false);
  } else if (standing.is_further) {
    store.put_note(further_name_key(child.ino(), {dir.ino(), entry.position}), {});
    charge(dir.ino(), -Totals{.further_names = 1});
  } else {
    charge(dir.ino(), -weight_of(child.attr));
  }
  if (child.attr.is_directory()) {
    --dir.attr.links;
    ledger.add(store, dir.ino(), -standing.below);
  }
  mark_modified(dir, now());
  child.attr.ctime = now();
}

void Editor::displace(Inode& dir, const Entry& entry, Inode& child, const Standing& standing) {
  detach(dir, entry, child, standing);
  if (const Link& heir = standing.heir; heir.dir != kNoIno) {
    store.put_note(further_name_key(child.ino(), heir), {});
    charge(heir.dir, weight_of(child.attr) += -Totals{.further_names = 1});
    child.parent = heir.dir;
    child.position = heir.position;
  }
  drop_link(child);
}

void Editor::remove_entry(Inode& dir, const Entry& entry) {
  store.remove_entry(dir, entry);
  // No quota counts it.
  update_.state_.ledger.add(store, dir.ino(),
                            -Totals{.apparent_bytes = entry.name.size() + kEntryOverheadBytes});
  if (update_.may_be_cached(entry.ino))
    update_.record({Change::Kind::kEntry, dir.ino(), entry.name});
}

void Editor::unlink(Inode& dir, const Entry& entry, Target& target, const Standing& standing) {
  remove_entry(dir, entry);
  if (target.state == Target::State::kSound) return displace(dir, entry, target.inode, standing);
  detach(dir, entry, target.inode, {.is_lost = true});
  if (target.state == Target::State::kLost) store.destroy(target.inode);
}

Status Update::read_notes(Ino dir, const Entry& entry, const Inode& inode, Standing& standing) {
  const auto read = [&]() -> Status {
    if (inode.attr.is_directory()) {
      standing.below = TRY(folded_totals(*tx_, inode.ino()));
      return {};
    }
    if (inode.attr.links == 1) return {};
    standing.is_further = TRY(has_note(*tx_, further_name_key(inode.ino(), {dir, entry.position})));
    if (standing.is_further) return {};
    return tx_->notes(further_names_of(inode.ino()),
                      [&](NoteKey /*key*/, std::string_view note) -> Result<bool> {
                        standing.heir = TRY(decode_link(note));
                        return false;
                      });
  };
  const Status outcome = read();
  standing.is_lost = outcome.is(Error::kDamage);
  TRY(ignoring_damage(outcome));
  // Quotas are charged fastest through a directory that they know.
  if (!state_.quotas.empty()) TRY(state_.quotas.account_for(*tx_, dir));
  return {};
}

Status Update::claim(Ino dir, std::string_view name, const std::optional<Entry>& entry) const {
  if (entry) return claim(entry->ino);
  const NegativeEntries* cached = caller_.negative_entries;
  if (cached != nullptr && cached->may_contain(dir, name)) return Error(Error::kKernelOnly);
  return {};
}

void Update::record(Change change) {
  // It has claimed the name, so the kernel has no entry for it.
  if (caller_.client == Client::kBypass && change.kind == Change::Kind::kEntry) return;
  const bool is_implied = change.kind == Change::Kind::kAttributes &&
                          std::ranges::find(changes_, change.ino, &Change::ino) != changes_.end();
  if (is_implied) return;
  if (!change.name.empty()) change.name = names_.emplace_front(change.name);
  changes_.push_back(change);
}

void Update::finish() {
  state_.feed.note_update();
  if (!changes_.empty()) {
    Batch* const batch = Batch::current();
    batch != nullptr ? batch->withhold(changes_) : state_.feed.raise({caller_.client, changes_});
    changes_.clear();
    names_.clear();
  }
  if (state_.ledger.is_due()) state_.ledger.fold(*state_.store);
}

bool Update::is_hidden_by_erofs(const Error& error) const {
  return (error.code() == EACCES || error.code() == EPERM) && !caller_.is_checked &&
         state_.store->read_only();
}

}  // namespace bigdir::posix
