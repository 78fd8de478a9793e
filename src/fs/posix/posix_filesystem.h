#pragma once

#include <memory>

#include "fs/bulk.h"
#include "fs/posix/posix.h"
#include "fs/posix/reclaimer.h"
#include "fs/posix/references.h"
#include "fs/posix/survey.h"

namespace bigdir::posix {

class XattrSet;

// Each operation is one transaction. Every read and check comes first, and nothing changes, here or
// in the store, until nothing more can fail.
class PosixFilesystem final : public Filesystem, private Bulk {
 public:
  PosixFilesystem(std::unique_ptr<Store> store, const PosixOptions& options,
                  Environment& environment);

  // posix.cpp
  Status start();
  Traits traits() const override { return traits_; }
  Bulk* bulk() override { return this; }
  Status sync(Ino ino) override;
  Snapshots* snapshots() override { return store_->snapshots(); }
  Result<Usage> usage() override;
  void report(Stats& stats) override;
  Status close() override;

  // names.cpp
  Result<Attr> lookup(Ino dir, std::string_view name) override;
  Result<Attr> lookup_number(Ino ino) override;
  Result<Attr> stand_in(Ino dir, std::string_view name) override;
  Result<Attr> make(const Caller& caller, Ino dir, std::string_view name,
                    const NewInode& what) override;
  Result<CreatedFile> create_unnamed(const Caller& caller, Ino dir, uint32_t mode,
                                     int flags) override;
  Result<Attr> link(Ino ino, Ino dir, std::string_view name) override;

  // removal.cpp
  Status unlink(Ino dir, std::string_view name) override;
  Status rmdir(Ino dir, std::string_view name) override;
  void forget(Ino ino, uint64_t holds) override;

  // rename.cpp
  Status rename(Ino from_dir, std::string_view from_name, Ino to_dir, std::string_view to_name,
                RenameMode mode) override;
  Status rename_with_whiteout(const Caller& caller, Ino from_dir, std::string_view from_name,
                              Ino to_dir, std::string_view to_name, RenameMode mode) override;

  // listing.cpp
  Result<std::unique_ptr<Listing>> open_dir(Ino dir) override;

  // attributes.cpp
  Result<Attr> get_attr(Ino ino) override;
  Result<Attr> set_attr(Ino ino, const AttrChange& change) override;

  // contents.cpp
  Result<std::string> read_link(Ino ino) override;
  Result<size_t> read(Ino ino, uint64_t offset, std::span<char> into) override;
  Result<size_t> write(Ino ino, uint64_t offset, std::string_view bytes) override;
  Result<size_t> write_keeping_mtime(Ino ino, uint64_t offset, std::string_view bytes) override;
  Result<size_t> write_unless_set_id(Ino ino, uint64_t offset, std::string_view bytes) override;
  Status fallocate(Ino ino, int mode, uint64_t offset, uint64_t length) override;
  Result<uint64_t> seek(Ino ino, uint64_t offset, Seek what) override;

  // copying.cpp
  Result<uint64_t> copy_range(Ino from, Ino to, const CopyRange& range) override;

  // xattrs.cpp
  Result<std::string> get_xattr(Ino ino, std::string_view name) override;
  Result<std::vector<std::string>> list_xattrs(Ino ino) override;
  Status set_xattr(Ino ino, std::string_view name, std::string_view value, XattrMode mode) override;
  Status remove_xattr(Ino ino, std::string_view name) override;

 private:
  struct Slot;
  struct Removal;
  struct Renaming;

  // contents.cpp
  enum class WriteKind : uint8_t { kPlain, kKeepingMtime, kUnlessSetId };
  Result<size_t> write_bytes(Ino ino, uint64_t offset, std::string_view bytes, WriteKind kind);

  // bulk_reads.cpp
  Status check_access(const Credentials& who, Ino ino, int mask) override;
  Result<Attr> peek(const Credentials& who, Ino dir, std::string_view name) override;
  Result<uint64_t> count_entries(Ino dir) override;
  void read_files(std::span<FileRead> reads, std::string& buffer) override;
  Status read_located(const Locator& locator, std::span<char> into) override {
    return store_->read_located(locator, into);
  }
  // Lays the contents end to end from `offset` on, and returns where they end.
  Result<size_t> read_group(ReadTransaction& tx, std::span<FileRead> reads, std::string& buffer,
                            size_t offset);

  // xattrs.cpp
  Result<std::vector<Xattr>> get_xattrs(Ino ino) override;
  Result<std::vector<Status>> set_xattrs(Ino ino, std::span<const Xattr> xattrs) override;
  Status store_xattrs(WriteTransaction& tx, Inode& inode, const XattrSet& xattrs, bool frees_space);

  // placement.cpp
  Result<Placed> put(const Credentials& who, const Destination& to, const NewFile& file) override;
  Result<Ino> draft(const Credentials& who, Ino dir, const NewFile& file) override;
  Result<Placed> publish(const Credentials& who, const Destination& to, Ino draft) override;
  Result<Placed> add_name(const Credentials& who, const Destination& to, Ino ino) override;
  Result<Slot> find_slot(WriteTransaction& tx, const Credentials& who, const Destination& to);
  Placed fill_slot(Mutator& changes, Slot& slot, const Destination& to, Inode& child, Time now);

  // tree_removal.cpp
  void attach(FrontCache* front) override;
  Result<Freed> remove(const Credentials& who, Ino dir, std::string_view name, Reach reach,
                       RemovalObserver& observer) override;
  Status reclaim(absl::FunctionRef<Status(uint64_t files)> on_progress) override;
  Status advance(WriteTransaction& tx, Removal& removal);
  // A live directory that is not part of a removed tree either.
  Result<Inode> attached_directory(ReadTransaction& tx, Ino ino);

  Status ensure_root();
  Status apply_rename(WriteTransaction& tx, const Renaming& renaming);
  // Copies one run of data or one hole from the start of `range`, and returns its length.
  Result<uint64_t> copy_run(Ino from, Ino to, const CopyRange& range, std::span<char> buffer);
  // The last checks before a hard link, and then its first changes. The caller must `put` the file.
  Result<Mutator*> count_new_link(WriteTransaction& tx, Inode& file, Ino new_dir);
  Status punch_hole(Ino ino, uint64_t offset, uint64_t end);
  Status remove_name(WriteTransaction& tx, Inode& dir, const Entry& entry);
  // Puts an inode that has just lost a name, or destroys it if nothing else leads to it.
  void drop_link(Mutator& changes, Inode& inode);
  // Failures are logged, and the orphan waits for the next mount.
  Status reclaim_orphan(Ino ino);
  void reclaim_all_orphans();
  // Sets an attribute, or removes it if there is no value.
  Status change_xattr(Ino ino, std::string_view name, std::optional<std::string_view> value,
                      XattrMode mode);

  const std::unique_ptr<Store> store_;
  const PosixOptions options_;
  const Traits traits_;
  Environment& environment_;

  References references_;
  Surveys surveys_;

  Reclaimer reclaimer_;  // Last, since its thread uses the others.
};

}  // namespace bigdir::posix
