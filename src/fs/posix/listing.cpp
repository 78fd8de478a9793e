#include "fs/posix/permissions.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {
namespace {

// Other callers get their turn after this many entries.
constexpr uint64_t kEntriesPerStep = 256;

// One call of Listing::read. It notes each entry as it is taken, so a step that is run again goes
// on from there.
class ListingPass {
 public:
  ListingPass(References& references, Position after, Detail detail, EntrySink sink)
      : references_(references), after_(after), detail_(detail), sink_(sink) {}

  bool finished() const { return finished_; }
  bool took_any() const { return took_any_; }
  bool is_at_end() const { return !took_any_ && !is_full_; }
  const Status& damage() const { return damage_; }

  Status step(ReadTransaction& tx, Ino ino, std::optional<Stamp>& horizon) {
    Result<Inode> found = tx.inode(ino);
    // A removed directory has no entries, not even the dots.
    if (found.is(Error::kNoInode) || (found.ok() && found->attr.links == 0)) return finish();
    const Inode dir = TRY(found);
    if (!horizon) horizon = dir.next_stamp;

    if (!offer_dots(".", kDotPosition, ino) || !offer_dots("..", kDotDotPosition, dir.parent)) {
      return finish();
    }
    uint64_t taken = 0;
    Status listed = tx.list(dir, after_, *horizon, [&](const Entry& entry) -> Result<bool> {
      is_full_ = !TRY(offer_entry(tx, ino, entry));
      return !is_full_ && ++taken < kEntriesPerStep;
    });
    if (!listed.ok() && !listed.is(Error::kDamage)) return listed;
    if (!listed.ok()) damage_ = std::move(listed);
    return taken < kEntriesPerStep ? finish() : Status();
  }

  Status finish() {
    finished_ = true;
    return {};
  }

 private:
  bool offer(const ListedEntry& entry) {
    if (!sink_(entry)) return false;
    if (entry.attr != nullptr && detail_ == Detail::kLookups) references_.add(entry.ino);
    after_ = entry.position;
    took_any_ = true;
    return true;
  }

  bool offer_dots(std::string_view name, Position position, Ino ino) {
    return position <= after_ || offer({name, position, ino, FileType::kDirectory, nullptr});
  }

  Result<bool> offer_entry(ReadTransaction& tx, Ino dir, const Entry& entry) {
    ListedEntry listed{entry.name, entry.position, entry.ino, entry.type, nullptr};
    if (detail_ == Detail::kNames) return offer(listed);

    const Result<Inode> inode = inode_of(tx, dir, entry);
    if (inode.ok()) {
      listed.attr = &inode->attr;
    } else if (!inode.is(Error::kNoInode) && inode.code() != EIO) {
      return inode.error();
    }
    return offer(listed);  // A damaged inode hides neither its name nor its neighbours.
  }

  References& references_;
  Position after_;
  const Detail detail_;
  const EntrySink sink_;
  bool took_any_ = false;
  bool is_full_ = false;
  bool finished_ = false;
  Status damage_;
};

class StoreListing final : public Listing {
 public:
  StoreListing(Store& store, References& references, const Reclaimer& reclaimer, Ino dir,
               Detail most_detail)
      : store_(store),
        references_(references),
        reclaimer_(reclaimer),
        dir_(dir),
        most_detail_(most_detail) {}

  Status read(Position after, Detail detail, EntrySink sink) override {
    if (after == kListingStart) {
      horizon_.reset();
      damage_ = {};
    }
    ListingPass pass(references_, after, std::min(detail, most_detail_), sink);
    while (!pass.finished()) {
      const Status stepped = store_.view([&](ReadTransaction& tx) {
        return reclaimer_.is_detached(dir_) ? pass.finish() : pass.step(tx, dir_, horizon_);
      });
      // What was taken may be held, so it must reach the caller. The next read meets the error.
      if (!stepped.ok()) return pass.took_any() ? Status() : stepped;
    }
    // Every name that is left is listed, but the listing must not pass for complete.
    if (!pass.damage().ok()) damage_ = pass.damage();
    return pass.is_at_end() ? damage_ : Status();
  }

  Status sync() override { return store_.sync(); }

 private:
  Store& store_;
  References& references_;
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
  return std::make_unique<StoreListing>(store(), state_.references, reclaimer_, dir, most_detail);
}

Result<uint64_t> PosixFilesystem::count_entries(const Caller& caller, Ino dir) {
  return store().view([&](ReadTransaction& tx) -> Result<uint64_t> {
    return TRY(live_directory(tx, caller, dir, R_OK)).entries;
  });
}

}  // namespace bigdir::posix
