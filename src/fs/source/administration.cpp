#include "fs/source/administration.h"

#include "base/log.h"
#include "engine/clone.h"
#include "engine/copy.h"
#include "engine/encryption.h"
#include "engine/engine.h"
#include "fs/posix/posix.h"
#include "fs/source/volumes.h"
#include "fs/volume/clone/clones.h"
#include "fs/volume/restore.h"

namespace bigdir {

namespace {

Result<std::vector<CloneSummary>> list_clones(Backend& backend) {
  std::vector<CloneSummary> clones;
  const Result<Recovered> recovered = read_usage_table(backend);
  if (recovered.is(Error::kDamage)) return clones;  // Opening has said so.
  if (!recovered.ok()) return recovered.error();
  for (const auto& [id, pin] : recovered->usage_table.pins()) {
    clones.push_back({cloning::id_of_pin(id), cloning::place_named_by(pin.location), pin.created,
                      pin.merged_state != 0});
  }
  std::ranges::sort(clones, {}, &CloneSummary::created);
  return clones;
}

}  // namespace

Result<VolumeSummary> summarize_volume(const Source& source, std::unique_ptr<Backend> opened) {
  const SourceOptions options{.read_only = true};
  Backend& backend = *opened;
  const std::unique_ptr<Volume> volume = TRY(
      open_volume(std::move(opened), TRY(volume_options(source, options)), Environment::system()));
  const Superblock superblock = TRY(decode_superblock(TRY(backend.read_superblock())));
  const Usage usage = TRY(volume->usage());

  VolumeSummary summary{.format = superblock.version,
                        .is_compressed = superblock.codec() != Codec::kNone,
                        .is_encrypted = backend.cipher() != nullptr,
                        .cap_bytes = superblock.cap_bytes,
                        .inodes = usage.inodes - usage.free_inodes,
                        .stored_bytes = usage.total_bytes,
                        .snapshots = count_shown(volume->engine().snapshots()),
                        .parent = cloning::place_named_by(superblock.parent.location)};
  summary.clones = TRY(list_clones(backend));
  TRY(volume->view([&](ReadTransaction& tx) -> Status {
    summary.has_space_to_free = TRY(tx.next_orphan(kNoIno)) != kNoIno;
    return {};
  }));
  if (struct stat status{}; !source.in_bucket() && ::stat(source.location.c_str(), &status) == 0) {
    summary.stored_bytes = status.st_blocks * S_BLKSIZE;
  }
  TRY(volume->close());
  return summary;
}

Result<std::unique_ptr<Backend>> open_for_salvage(const Source& source) {
  Result<std::unique_ptr<Backend>> whole = open_backend(source, {}, OpenMode::kReadAlone);
  if (whole.code() != ENOLINK) return whole;
  log_line(whole.error().message() + "; only its own blocks are read");
  auto own = TRY(open_without_parent(source, {}, OpenMode::kReadAlone));
  const uint64_t first_serial = TRY(cloning::superblock_of(*own)).parent.first_serial;
  return with_parent(std::move(own), nullptr, first_serial);
}

Result<uint64_t> repair_volume(const Source& source) {
  const std::unique_ptr<Volume> volume = TRY(open_volume_store(source, {}));
  Result<uint64_t> mended = volume->maintenance().mend();
  if (const Status counted = mended.ok() ? volume->engine().writer()->recount() : Status();
      !counted.ok()) {
    mended = counted.error();
  }
  TRY(volume->close());
  return mended.ok() ? mended : mended.error().within(source.name);
}

Status compact_volume(const Source& source, const SourceOptions& options,
                      CompactProgress on_progress) {
  std::unique_ptr<Volume> volume = TRY(open_volume_store(source, options));
  Writer* const writer = volume->engine().writer();
  const auto fs = TRY(open_posix(std::move(volume), {}, Environment::system()));
  uint64_t freed_files = 0;
  Status outcome = fs->reclaim([&](uint64_t files) { return on_progress(freed_files = files, 0); });
  if (outcome.ok()) {
    const auto go_on = [&](uint64_t moved_bytes) {
      outcome = on_progress(freed_files, moved_bytes);
      return outcome.ok();
    };
    const Status packed = writer != nullptr ? writer->compact(go_on) : Error(EROFS);
    if (outcome.ok() || (!packed.ok() && !packed.is(Error::kInterrupted))) outcome = packed;
  }
  TRY(fs->close());
  return outcome.ok() ? outcome : outcome.error().within(source.name);
}

Status copy_volume(Backend& from, const Source& to) {
  Status copied =
      copy_volume(from, *TRY(create_backend(to, {.cipher = from.cipher()})), Environment::system());
  if (!copied.ok()) remove_source(to);
  return copied;
}

Status update_copy(Backend& from, const Source& to) {
  if (to.kind != SourceKind::kVolume || !TRY(source_exists(to, {}))) return copy_volume(from, to);
  const auto copy = TRY(open_backend(to, {.cipher = from.cipher()}, OpenMode::kWrite));
  TRY(update_copy(from, *copy, Environment::system()));
  // A backup must open with the passphrase that its owner still knows.
  if (from.cipher() == nullptr || from.cipher()->key().wrapped == copy->cipher()->key().wrapped)
    return {};
  return copy->named(replace_wrapped_key(*copy, from.cipher()->key().wrapped));
}

Status roll_back(const Source& source, const SourceOptions& options, const std::string& snapshot,
                 std::string_view path) {
  return roll_back_path(TRY(open_backend(source, options, OpenMode::kWrite)),
                        TRY(volume_options(source, options)), snapshot, path,
                        Environment::system());
}

Result<std::vector<SnapshotInfo>> measure_snapshots(const Source& source) {
  auto list = measure_snapshots(*TRY(open_backend(source, {}, OpenMode::kSnapshot)));
  return list.ok() ? list : list.error().within(source.name);
}

Status change_snapshots(const Source& source, absl::FunctionRef<Status(Snapshots&)> change) {
  const Result<std::unique_ptr<Volume>> opened = open_volume_store(source, {});
  if (opened.code() == EBUSY && source.in_bucket()) {
    return Error(EBUSY, opened.error().message() + "; give the writer's mountpoint instead");
  }
  if (!opened.ok()) return opened.error();
  const Status changed = change((*opened)->snapshots());
  const Status closed = (*opened)->close();
  return changed.ok() ? closed : changed.error().within(source.name);
}

}  // namespace bigdir
