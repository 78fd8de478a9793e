#include "fs/posix/fickle_store.h"

#include <gtest/gtest.h>

#include <random>

namespace bigdir::test {
namespace {

// One attempt of one transaction.
class FickleTransaction final : public WriteTransaction, private Mutator {
 public:
  // The call numbered `miss_at`, of those that may fail, does.
  FickleTransaction(WriteTransaction& inner, const Faults& faults, uint64_t miss_at)
      : inner_(inner), faults_(faults), calls_until_miss_(miss_at) {}

  bool missed() const { return missed_; }
  bool changed() const { return changed_; }
  bool has_put_all() const { return not_put_.empty(); }

  Result<Inode> inode(Ino ino) override {
    TRY(may_miss());
    if (faults_.damaged.contains(ino)) return Error(EIO);
    return inner_.inode(ino);
  }
  Result<std::optional<Entry>> find(const Inode& dir, std::string_view name) override {
    TRY(may_miss());
    return inner_.find(dir, name);
  }
  Status list(const Inode& dir, Position after, Stamp horizon, EntryVisitor visit) override {
    return inner_.list(dir, after, horizon, [&](const Entry& entry) -> Result<bool> {
      TRY(may_miss());
      return visit(entry);
    });
  }
  Status list_subdirectories(const Inode& dir, Position after, EntryVisitor visit) override {
    TRY(may_miss());
    return inner_.list_subdirectories(dir, after, visit);
  }
  Result<std::string> property(const Inode& inode, Property which) override {
    TRY(may_miss());
    return inner_.property(inode, which);
  }
  Status read(const Inode& file, uint64_t offset, std::span<char> into) override {
    EXPECT_LE(offset + into.size(), file.attr.size);
    TRY(may_miss());
    return inner_.read(file, offset, into);
  }
  Result<uint64_t> seek(const Inode& file, uint64_t offset, Seek what) override {
    EXPECT_LT(offset, file.attr.size);
    TRY(may_miss());
    return inner_.seek(file, offset, what);
  }
  Result<Ino> next_orphan(Ino after) override {
    TRY(may_miss());
    return inner_.next_orphan(after);
  }
  Status notes(NoteRange range, NoteVisitor visit) override {
    TRY(may_miss());
    return inner_.notes(range, visit);
  }
  Result<Mutator*> admit(Demand demand) override {
    TRY(may_miss());
    if (faults_.read_only) return Error(EROFS);
    changes_ = TRY(inner_.admit(demand));
    return static_cast<Mutator*>(this);
  }

  Status write(Inode& file, uint64_t offset, std::string_view bytes) override {
    TRY(may_miss());
    return changing(file).write(file, offset, bytes);
  }
  Status allocate(Inode& file, uint64_t offset, uint64_t end, bool clears) override {
    EXPECT_LE(end - offset, kMaxAllocationBytes);
    TRY(may_miss());
    return changing(file).allocate(file, offset, end, clears);
  }
  Status punch(Inode& file, uint64_t offset, uint64_t end) override {
    TRY(may_miss());
    return changing(file).punch(file, offset, end);
  }

  Ino new_ino() override { return changing().new_ino(); }
  void put(const Inode& inode) override {
    changing().put(inode);
    not_put_.erase(inode.ino());
  }
  void destroy(const Inode& inode) override { changing().destroy(inode); }
  void set_property(Inode& inode, Property which, std::string_view value) override {
    changing(inode).set_property(inode, which, value);
  }
  Position insert_entry(const Inode& dir, Stamp birth, std::string_view name, Ino ino,
                        FileType type) override {
    return changing(dir).insert_entry(dir, birth, name, ino, type);
  }
  void retarget_entry(const Inode& dir, const Entry& entry, Ino ino, FileType type) override {
    changing().retarget_entry(dir, entry, ino, type);
  }
  void erase_entry(const Inode& dir, const Entry& entry) override {
    changing(dir).erase_entry(dir, entry);
  }
  void add_orphan(Ino ino) override { changing().add_orphan(ino); }
  void remove_orphan(Ino ino) override { changing().remove_orphan(ino); }
  void put_note(NoteKey key, std::string_view note) override { changing().put_note(key, note); }
  void erase_notes(NoteRange range) override { changing().erase_notes(range); }

 private:
  Status may_miss() {
    EXPECT_FALSE(changed_) << "a call that may fail follows a change";
    if (calls_until_miss_-- != 0) return {};
    missed_ = true;
    return Error(Error::kRestart);
  }

  Mutator& changing() {
    changed_ = true;
    return *changes_;
  }
  Mutator& changing(const Inode& inode) {
    not_put_.insert(inode.ino());
    return changing();
  }

  WriteTransaction& inner_;
  const Faults& faults_;
  uint64_t calls_until_miss_;
  bool missed_ = false;
  Mutator* changes_ = nullptr;
  bool changed_ = false;
  std::set<Ino> not_put_;
};

class FickleStore final : public Store {
 public:
  FickleStore(Store& inner, Faults& faults) : inner_(inner), faults_(faults) {}

  Status run_view(ReadBody body) override {
    return run_update([&](WriteTransaction& tx) { return body(tx); });
  }

  Status run_update(WriteBody body) override {
    // Each run gets further before its miss, as if what it fetched had stayed in a cache.
    for (uint64_t reach = 4;; reach *= 2) {
      const Status status = inner_.update([&](WriteTransaction& inner) {
        FickleTransaction tx(inner, faults_, random_() % reach);
        Status result = body(tx);
        EXPECT_EQ(tx.missed(), result.is(Error::kRestart)) << "a miss was not passed up";
        EXPECT_TRUE(result.ok() || !tx.changed()) << "a transaction failed after a change";
        EXPECT_TRUE(tx.has_put_all()) << "a changed inode was not put";
        faults_.restarts += tx.missed() ? 1 : 0;
        return result;
      });
      if (!status.is(Error::kRestart)) return status;
    }
  }

  Status sync() override { return inner_.sync(); }
  bool read_only() const override { return faults_.read_only; }
  bool follows() const override { return faults_.follows; }
  bool holds_xattrs() const override { return inner_.holds_xattrs(); }
  Result<Usage> usage() override { return inner_.usage(); }
  void report(Stats& stats) override { inner_.report(stats); }
  Status close() override { return {}; }

 private:
  Store& inner_;
  Faults& faults_;
  std::mt19937_64 random_{1};
};

}  // namespace

std::unique_ptr<Store> fickle_store(Store& inner, Faults& faults) {
  return std::make_unique<FickleStore>(inner, faults);
}

}  // namespace bigdir::test
