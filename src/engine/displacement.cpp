#include "engine/displacement.h"

#include "base/interrupt.h"
#include "engine/file_reader.h"
#include "engine/recovery.h"

namespace bigdir {

Status copy_sectors(Backend& from, Backend& to, SegmentId segment, uint64_t begin, uint64_t end) {
  std::string buffer;
  for (end = round_up(end, kSectorBytes); begin < end; begin += buffer.size()) {
    TRY(check_interrupt());
    buffer.resize(std::min(end - begin, kMiB));
    TRY(from.named(from.read(segment, begin, buffer)));
    TRY(to.named(to.write(segment, begin, buffer)));
  }
  return {};
}

Status settle(Backend& file, Environment& environment) {
  Superblock superblock = TRY(file.named(decode_superblock(TRY(file.read_superblock()))));
  const Displacement displacement = std::exchange(superblock.displacement, {});
  if (displacement == Displacement()) return {};
  DisplacedBackend displaced(file, displacement);
  EngineContext context(displaced, {.read_only = true}, environment);
  const Recovered recovered = TRY(file.named(recover(context)));
  if (!recovered.losses.empty())
    return Error(Error::kDamage, recovered.losses.front()).within(file.name());
  // Their readers would go on looking in the wrong place.
  TRY(pin_snapshots(file, recovered.usage_table, PinMode::kExclusive));

  for (const auto& [slot, segment] : TRY(segments_in_use(recovered))) {
    const SegmentId id{slot, segment.serial};
    if (displacement.applies_to(id) && segment.unneeded_since == 0)
      TRY(copy_sectors(displaced, file, id, 0, segment.length));
  }
  TRY(file.named(file.sync()));
  for (int copy = 0; copy < 2; ++copy)
    TRY(file.named(file.write_superblock(encode_superblock(superblock))));
  TRY(pin_snapshots(file, recovered.usage_table, PinMode::kNone));
  return file.named(file.remove_all_but(recovered.segments));
}

Status pin_snapshots(Backend& backend, const UsageTable& usage_table, PinMode mode) {
  for (const auto& [generation, snapshot] : usage_table.snapshots()) {
    const Status pinned = backend.pin(raw(generation), mode);
    if (pinned.code() == EBUSY)
      return Error(EBUSY, "snapshot '" + snapshot.name + "' is in use").within(backend.name());
    TRY(backend.named(pinned));
  }
  return {};
}

Result<std::unique_ptr<Backend>> allow_for_displacement(std::unique_ptr<Backend> file,
                                                        OpenMode mode, Environment& environment) {
  if (mode != OpenMode::kWrite) return file_reader(std::move(file), environment);
  // It is for the caller to explain a superblock that cannot be used.
  const Result<std::string> stored = file->read_superblock();
  const Result<Superblock> superblock = stored.ok() ? decode_superblock(*stored) : stored.error();
  if (!superblock.ok() || superblock->displacement == Displacement()) return file;
  TRY(settle(*file, environment));
  return file;
}

}  // namespace bigdir
