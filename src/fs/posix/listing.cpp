#include "fs/posix/permissions.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {
namespace {

// The lock is released after this many entries.
constexpr uint64_t kEntriesPerTransaction = 256;

class StoreListing final : public Listing {
 public:
  StoreListing(State& state, const Reclaimer& reclaimer, Ino dir, Detail most_detail)
      : state_(state), reclaimer_(reclaimer), dir_(dir), most_detail_(most_detail) {}

  Status read(Position after, Detail detail, EntrySink sink) override {
    if (after == kListingStart) {
      horizon_.reset();
      damage_ = {};
    }
    Pass pass{after, std::min(detail, most_detail_), sink};
    Result<bool> has_more = true;
    while (has_more.ok() && *has_more) {
      has_more = state_.store->view([&](ReadTransaction& tx) { return list_some(tx, pass); });
    }
    // Entries may have gained lookup counts, so they must be returned. The next read gets any
    // error.
    if (pass.took_any) return {};
    if (!has_more.ok()) return has_more.error();
    // Every name that is left is listed, but the listing must not pass for complete.
    return pass.is_full ? Status() : damage_;
  }

  Status sync() override { return state_.store->sync(); }

 private:
  // One call of `read`. It records each entry as it is taken, so that a restart resumes there.
  struct Pass {
    Position after;
    Detail detail;
    EntrySink sink;
    bool took_any = false;
    bool is_full = false;
  };

  // One transaction. Returns whether another must follow.
  Result<bool> list_some(ReadTransaction& tx, Pass& pass) {
    if (reclaimer_.is_detached(dir_)) return false;
    Result<Inode> found = tx.inode(dir_);
    // A removed directory has no entries, not even the dots.
    if (found.is(Error::kNoInode) || (found.ok() && found->attr.links == 0)) return false;
    const Inode dir = TRY(found);
    if (!horizon_) horizon_ = dir.next_stamp;

    const auto offer_dots = [&](std::string_view name, Position position, Ino ino) {
      return position <= pass.after ||
             offer(pass, {name, position, ino, FileType::kDirectory, nullptr});
    };
    if (!offer_dots(".", kDotPosition, dir_) || !offer_dots("..", kDotDotPosition, dir.parent)) {
      return false;
    }
    uint64_t taken = 0;
    const Status listed =
        tx.list(dir, pass.after, *horizon_, [&](const Entry& entry) -> Result<bool> {
          pass.is_full = !TRY(offer_entry(tx, pass, entry));
          return !pass.is_full && ++taken < kEntriesPerTransaction;
        });
    TRY(ignoring_damage(listed));
    if (!listed.ok()) damage_ = listed;
    return taken == kEntriesPerTransaction;
  }

  Result<bool> offer_entry(ReadTransaction& tx, Pass& pass, const Entry& entry) {
    ListedEntry listed{entry.name, entry.position, entry.ino, entry.type, nullptr};
    if (pass.detail == Detail::kNames) return offer(pass, listed);

    const Result<Inode> inode = inode_of(tx, dir_, entry);
    if (inode.ok()) {
      listed.attr = &inode->attr;
    } else if (!inode.is(Error::kNoInode) && inode.code() != EIO) {
      return inode.error();
    }
    return offer(pass, listed);  // A damaged inode hides neither its name nor its neighbours.
  }

  bool offer(Pass& pass, const ListedEntry& entry) {
    if (!pass.sink(entry)) return false;
    if (entry.attr != nullptr && pass.detail == Detail::kLookups) state_.references.add(entry.ino);
    pass.after = entry.position;
    pass.took_any = true;
    return true;
  }

  State& state_;
  const Reclaimer& reclaimer_;
  const Ino dir_;
  const Detail most_detail_;
  std::optional<Stamp> horizon_;  // Set by the first read, and by each rewind.
  Status damage_;
};

}  // namespace

Result<std::unique_ptr<Listing>> PosixFilesystem::open_dir(const Caller& caller, Ino dir) {
  const Detail most_detail = TRY(store().view([&](ReadTransaction& tx) -> Result<Detail> {
    const Inode inode = TRY(tx.inode(dir));
    if (!inode.attr.is_directory()) return Error(ENOTDIR);
    TRY(check_permission(tx, caller, inode, R_OK));
    if (!TRY(is_permitted(tx, caller, inode, X_OK))) return Detail::kNames;
    return caller.counts_lookups ? Detail::kLookups : Detail::kAttributes;
  }));
  return std::make_unique<StoreListing>(state_, reclaimer_, dir, most_detail);
}

Result<uint64_t> PosixFilesystem::count_entries(const Caller& caller, Ino dir) {
  return store().view([&](ReadTransaction& tx) -> Result<uint64_t> {
    return TRY(live_directory(tx, caller, dir, R_OK)).entries;
  });
}

}  // namespace bigdir::posix
