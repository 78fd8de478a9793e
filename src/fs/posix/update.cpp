#include "fs/posix/update.h"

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

void Editor::drop_link(Inode& inode) {
  if (!inode.attr.is_directory() && inode.attr.links > 1) {
    --inode.attr.links;
    put(inode);
  } else if (update_.state_.references.keep_as_orphan(inode.ino())) {
    inode.attr.links = 0;
    put(inode);
    store.add_orphan(inode.ino());
  } else {
    store.destroy(inode);
  }
}

void Editor::attach(Inode& dir, std::string_view name, const std::optional<Entry>& old,
                    Inode& child) {
  if (old) {
    store.retarget_entry(dir, *old, child.ino(), child.attr.type());
  } else {
    store.add_entry(dir, name, child.ino(), child.attr.type());
  }
  if (child.attr.is_directory()) {
    ++dir.attr.links;
  } else if (child.attr.links > 1) {
    dir.holds_linked_file = true;
  }
  mark_modified(dir, now());
  update_.state_.tree_checks.note_change(dir);
  child.parent = dir.ino();
  child.attr.ctime = now();
  put(child);
  // That the name was missing may be cached too.
  if (update_.may_be_cached(dir.ino())) update_.record({Change::Kind::kEntry, dir.ino(), name});
}

void Editor::detach(Inode& dir, Inode& child) {
  if (child.attr.is_directory()) --dir.attr.links;
  mark_modified(dir, now());
  child.attr.ctime = now();
}

void Editor::remove_entry(Inode& dir, const Entry& entry) {
  store.remove_entry(dir, entry);
  if (update_.may_be_cached(entry.ino))
    update_.record({Change::Kind::kEntry, dir.ino(), entry.name});
}

void Editor::unlink(Inode& dir, const Entry& entry, Target& target) {
  remove_entry(dir, entry);
  detach(dir, target.inode);
  if (target.state == Target::State::kSound) drop_link(target.inode);
  if (target.state == Target::State::kLost) store.destroy(target.inode);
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

void Update::raise_event() {
  state_.feed.note_update();
  if (changes_.empty()) return;
  state_.feed.raise({caller_.client, changes_});
  changes_.clear();
  names_.clear();
}

bool Update::is_hidden_by_erofs(const Error& error) const {
  return (error.code() == EACCES || error.code() == EPERM) && !caller_.is_checked &&
         state_.store->read_only();
}

}  // namespace bigdir::posix
