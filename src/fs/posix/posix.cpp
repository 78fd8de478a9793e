#include "fs/posix/posix.h"

#include "base/log.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"

namespace bigdir {

Result<std::unique_ptr<LocalFilesystem>> open_posix(std::unique_ptr<Store> store,
                                                    const PosixOptions& options,
                                                    Environment& environment) {
  auto filesystem =
      std::make_unique<posix::PosixFilesystem>(std::move(store), options, environment);
  TRY(filesystem->start());
  return filesystem;
}

void wrap_close(LocalFilesystem& fs, CloseWrapper wrapper) {
  static_cast<posix::PosixFilesystem&>(fs).wrap_close(std::move(wrapper));
}

namespace posix {

PosixFilesystem::PosixFilesystem(std::unique_ptr<Store> opened, const PosixOptions& options,
                                 Environment& environment)
    : state_{std::move(opened), environment},
      options_(options),
      traits_{.read_only = store().read_only(),
              .xattrs = options.xattrs || store().holds_xattrs() || store().follows(),
              .cache_policy =
                  store().follows() ? CachePolicy::kRevalidate : CachePolicy::kUntilInvalidated,
              .generation = store().generation()},
      reclaimer_(state_) {}

Status PosixFilesystem::start() {
  const Status root = ensure_root();
  if (!root.ok()) return root.error().within("the root directory");
  if (!traits_.read_only) TRY(ensure_totals());
  reclaim_all_orphans();
  return {};
}

Status PosixFilesystem::ensure_totals() {
  if (!options_.enforces_quotas) state_.quotas.waive_limits();
  Status counted = store().update([&](WriteTransaction& tx) -> Status {
    const Status quotas = state_.quotas.load(tx);
    TRY(ignoring_damage(quotas));
    TRY(ignoring_damage(state_.ledger.load(tx)));
    if (quotas.ok()) return {};
    state_.quotas.store_anew(*TRY(tx.admit({.frees_space = true})));
    log_line(quotas.error().within("quotas may have been lost").message());
    return {};
  });
  if (counted.ok() && !state_.ledger.is_counted()) counted = recount(store(), state_.ledger);
  // A full or damaged store must still open, so that files can be removed.
  if (counted.code() != ENOSPC && !counted.is(Error::kDamage)) return counted;
  log_line(counted.error().within("cannot count the files, so there are no totals").message());
  return {};
}

Status PosixFilesystem::ensure_root() {
  const bool sound = TRY(store().update([&](WriteTransaction& tx) -> Result<bool> {
    Result<Inode> existing = tx.inode(kRootIno);
    if (!existing.is(Error::kNoInode)) return TRY(existing).attr.is_directory();
    Mutator& changes = *TRY(tx.admit({}));
    if (changes.new_ino() != kRootIno) return false;  // Not a new store: it has lost its root.

    const Time now = state_.environment.now();
    changes.put({.attr = {.ino = kRootIno,
                          .mode = S_IFDIR | (options_.root_mode & kPermissionBits),
                          .links = 2,
                          .uid = options_.root_uid,
                          .gid = options_.root_gid,
                          .atime = now,
                          .mtime = now,
                          .ctime = now},
                 .parent = kRootIno});
    state_.ledger.set_counted(changes, true);
    return true;
  }));
  if (!sound) return Error(EIO, "it is missing or damaged");
  return {};
}

void PosixFilesystem::report(Stats& stats) {
  state_.references.report(stats);
  reclaimer_.report(stats);
  store().report(stats);
}

Status PosixFilesystem::close() {
  if (!close_wrapper_) return close_store();
  return std::exchange(close_wrapper_, nullptr)([this] { return close_store(); });
}

Status PosixFilesystem::close_store() {
  store().begin_closing();
  reclaimer_.stop();
  reclaim_all_orphans();
  // Nothing is written to a volume that was only looked at.
  if (state_.ledger.has_added()) state_.ledger.fold(store());
  return store().close();
}

}  // namespace posix
}  // namespace bigdir
