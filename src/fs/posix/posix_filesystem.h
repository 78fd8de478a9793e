#pragma once

#include <unistd.h>

#include "fs/posix/posix.h"
#include "fs/posix/reclaimer.h"
#include "fs/posix/update.h"

namespace bigdir::posix {

class XattrSet;

// Each operation is one transaction of the store. All reads and checks come first, and nothing
// changes, here or there, until nothing more can fail.
class PosixFilesystem final : public LocalFilesystem {
 public:
  PosixFilesystem(std::unique_ptr<Store> opened, const PosixOptions& options,
                  Environment& environment);

  Traits traits() const override { return traits_; }
  Status sync(Ino /*ino*/) override { return store().sync(); }
  Result<Usage> usage() override { return store().usage(); }
  void subscribe(ChangeSubscriber* subscriber) override { state_.feed.subscribe(subscriber); }
  Status read_located(const Locator& locator, std::span<char> into) override {
    return store().read_located({&locator, 1}, into);
  }
  Status reclaim(absl::FunctionRef<Status(uint64_t files)> on_progress) override {
    return reclaimer_.finish(on_progress);
  }

  // posix.cpp
  Status start();
  void report(Stats& stats) override;
  Status close() override;
  void wrap_close(CloseWrapper wrapper) { close_wrapper_ = std::move(wrapper); }

  // lookup.cpp
  Result<Attr> lookup(const Caller& caller, Ino dir, std::string_view name) override;
  Result<Attr> lookup_damaged(const Caller& caller, Ino dir, std::string_view name) override;
  Result<Attr> lookup_number(Ino ino) override;
  Result<Attr> look_up_pinned(Ino ino) override;

  // creation.cpp
  Result<Attr> make(const Caller& caller, const Destination& to, const NewInode& what) override;
  Result<CreatedFile> create(const Caller& caller, const Destination& to, const NewInode& what,
                             int flags) override;
  Result<Attr> link(const Caller& caller, Ino ino, const Destination& to) override;

  // removal.cpp
  Status unlink(const Caller& caller, Ino dir, std::string_view name) override;
  Status rmdir(const Caller& caller, Ino dir, std::string_view name) override;
  Result<Freed> remove(const Caller& caller, Ino dir, std::string_view name,
                       const RemoveOptions& options) override;

  // orphans.cpp
  void forget(Ino ino, uint64_t lookups) override;
  void unpin(Ino ino) override;

  // rename.cpp
  Status rename(const Caller& caller, const Rename& rename) override;

  // listing.cpp
  Result<std::unique_ptr<Listing>> open_dir(const Caller& caller, Ino dir) override;
  Result<uint64_t> count_entries(const Caller& caller, Ino dir) override;

  // attributes.cpp
  Result<Attr> get_attr(Ino ino) override;
  Result<Attr> set_attr(const Caller& caller, Ino ino, const AttrChange& wanted) override;
  Status access(const Caller& caller, Ino ino, int mask) override;

  // contents.cpp
  Result<std::string> read_link(Ino ino) override;
  Result<std::unique_ptr<OpenFile>> open(const Caller& caller, Ino ino, int flags) override;
  Result<size_t> read(Ino ino, uint64_t offset, std::span<char> into) override;
  Result<size_t> write(const Caller& caller, Ino ino, uint64_t offset, std::string_view bytes,
                       WriteMode mode) override;
  Result<uint64_t> append(const Caller& caller, Ino ino, std::string_view bytes) override;
  Result<Attr> check_room(Ino ino, uint64_t bytes) override;
  Result<uint64_t> seek(Ino ino, uint64_t offset, Seek what) override;

  // bulk_reads.cpp, allocation.cpp and copying.cpp
  void read_files(const Caller& caller, std::span<FileRead> reads, std::string& buffer) override;
  Status fallocate(const Caller& caller, Ino ino, int mode, uint64_t offset,
                   uint64_t length) override;
  Result<uint64_t> copy_range(const Caller& caller, Ino from, Ino to,
                              const CopyRange& range) override;

  // xattrs.cpp
  Result<std::string> get_xattr(const Caller& caller, Ino ino, std::string_view name) override;
  Result<std::vector<std::string>> list_xattrs(const Caller& caller, Ino ino) override;
  Status set_xattr(const Caller& caller, Ino ino, std::string_view name, std::string_view value,
                   XattrMode mode) override;
  Status remove_xattr(const Caller& caller, Ino ino, std::string_view name) override;
  Result<std::vector<Xattr>> get_xattrs(const Caller& caller, Ino ino) override;
  Result<std::vector<Status>> set_xattrs(const Caller& caller, Ino ino,
                                         std::span<const Xattr> xattrs) override;

  // totals.cpp
  Result<Totals> totals(const Caller& caller, Ino dir) override;
  Result<std::optional<Totals>> disk_usage(const Caller& caller, Ino dir) override;
  Status set_quota(const Caller& caller, Ino dir, const QuotaChange& change) override;
  Result<std::vector<QuotaReport>> list_quotas(const Caller& caller, Ino top) override;
  Result<Usage> usage_at(Ino ino) override;

 private:
  friend class Batch;
  struct Removal;
  // The range of a file that a change stores. Without an offset, it is appended.
  struct Filled {
    std::optional<uint64_t> offset;
    uint64_t length = 0;
  };
  // Returns whether it applied anything.
  using XattrChange = absl::FunctionRef<Result<bool>(ReadTransaction&, Inode&, XattrSet&)>;

  Store& store() const { return *state_.store; }
  void count_lookup(const Caller& caller, Ino ino) {
    if (!caller.counts_lookups) return;
    caller.client == Client::kBypass ? state_.references.pin(ino) : state_.references.add(ino);
  }

  Status ensure_root();
  Status close_store();
  // Loads the ledger and the quotas, and counts a store that has no totals.
  Status ensure_totals();
  Result<std::string> totals_xattr(const Caller& caller, Ino ino, std::string_view figure);
  // A directory that has not been removed, alone or with a tree, and on which the caller has the
  // permissions in `mask`.
  Result<Inode> live_directory(ReadTransaction& tx, const Caller& caller, Ino ino, int mask = X_OK);
  // As `check_permission`, but nobody may write to a read-only store.
  Status check_access(ReadTransaction& tx, const Caller& caller, const Inode& inode,
                      int mask) const;
  Result<Attr> make_inode(const Caller& caller, const Destination& to, const NewInode& what,
                          bool is_named);

  Result<Freed> run_removal(Removal&& removal);
  // One transaction of it. True when it is done.
  Result<bool> advance(ReadTransaction& tx, Update& update, Removal& removal);
  // Failures are logged, and the orphan waits for the next mount.
  Status reclaim_orphan(Ino ino);
  void reclaim_all_orphans();

  // Runs `change` on a regular file, sets its times, and drops the privileges that a write takes.
  Status change_contents(const Caller& caller, Ino ino, Filled filled, Demand demand,
                         WriteMode mode, absl::FunctionRef<Status(Mutator&, Inode&)> change);
  // Copies one run of data or one hole from the start of `range`, and returns its length.
  Result<uint64_t> copy_run(const Caller& caller, Ino from, Ino to, const CopyRange& range,
                            std::span<char> buffer);
  // Lays the contents end to end from `offset` on, and returns where they end.
  Result<size_t> read_group(ReadTransaction& tx, const Caller& caller, std::span<FileRead> reads,
                            std::string& buffer, size_t offset);
  Status change_xattrs(const Caller& caller, Ino ino, bool frees_space, XattrChange change);

  State state_;
  const PosixOptions options_;
  const Traits traits_;
  // Last, since their threads use the others.
  Reclaimer reclaimer_;
  CloseWrapper close_wrapper_;
};

}  // namespace bigdir::posix
