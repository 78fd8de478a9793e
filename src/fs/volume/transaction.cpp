#include "fs/volume/transaction.h"

namespace bigdir {
namespace {

Key subdirectory_key(Ino dir, Position position) {
  return record_key(RecordKind::kSubdirectory, dir, raw(position));
}

// Any number may be given as a place in a listing.
Position first_beyond(Position after) {
  return next_position(std::clamp(after, kDotDotPosition, Position{kPositionLimit}));
}

}  // namespace

Status VolumeTransaction::view(Store::ReadBody body) {
  const auto attempt = [&](kv::ReadTransaction& tx) {
    reader_ = &tx;
    missing_ = kNoIno;
    lifetime_ = tx.lifetime();
    return body(*this);
  };
  return retry_in_past(engine_.view(attempt), attempt);
}

Status VolumeTransaction::update(Store::WriteBody body) {
  const auto attempt = [&](kv::WriteTransaction& tx) {
    reader_ = writer_ = &tx;
    missing_ = kNoIno;
    lifetime_ = tx.lifetime();
    return body(*this);
  };
  return retry_in_past(engine_.update(attempt), attempt);
}

Status VolumeTransaction::retry_in_past(const Status& outcome, kv::Body body) {
  if (!outcome.is(Error::kNoInode) || missing_ == kNoIno || engine_.follower() == nullptr)
    return outcome;
  in_past_ = true;
  return engine_.follower()->run_before_erasure(
      inode_key(missing_),
      [ino = missing_](const Counters& then) { return raw(ino) < then[kNextIno]; }, body);
}

Result<Inode> VolumeTransaction::stored_inode(Ino ino) {
  if (raw(ino) >= kInoLimit) return Error(Error::kNoInode);
  // Not TRY, whose copy would stall. See Result.
  const Result<std::optional<std::string_view>> value = reader_->get(inode_key(ino));
  if (!value.ok()) return value.error();
  if (*value) return decode_inode(ino, **value);
  missing_ = ino;
  return Error(Error::kNoInode);
}

Result<Inode> VolumeTransaction::inode(Ino ino) {
  Result<Inode> inode = stored_inode(ino);
  // The name indexes describe the current state, so a past directory cannot be read.
  if (inode.ok() && in_past_ && inode->attr.is_directory()) inode = Error(Error::kNoInode);
  if (inode.ok()) inode->attr.lifetime.left = lifetime_;
  return inode;
}

Status VolumeTransaction::list(const Inode& dir, Position after, Stamp horizon,
                               EntryVisitor visit) {
  const Position end = std::min(Position{raw(horizon)}, end_position(dir));
  if (std::exchange(listed_, dir.ino()) != dir.ino()) listing_damage_ = {};
  Status& damage = listing_damage_;
  TRY(reader_->scan(
      {entry_key(dir.ino(), first_beyond(after)), entry_key(dir.ino(), end)},
      [&](Key key, std::string_view value) -> Result<bool> {
        const Result<Entry> entry = decode_entry(key, value);
        return entry.ok() ? visit(*entry) : entry.error();
      },
      &damage));
  return damage.ok() ? damage : unless_entries_are_whole(*reader_, dir, damage.error());
}

Status VolumeTransaction::list_subdirectories(const Inode& dir, Position after,
                                              EntryVisitor visit) {
  Status listed = reader_->scan(KeyRange::from(subdirectory_key(dir.ino(), first_beyond(after))),
                                [&](Key marker, std::string_view /*value*/) -> Result<bool> {
                                  const Key key = entry_key(dir.ino(), Position{marker.offset});
                                  // A copy, since the visitor may read other entries.
                                  const std::string value(TRY(reader_->get(key)).value_or(""));
                                  const Result<bool> go_on = visit(TRY(decode_entry(key, value)));
                                  after = Position{marker.offset};
                                  return go_on;
                                });
  if (!listed.is(Error::kDamage)) return listed;
  return list(dir, after, dir.next_stamp, [&](const Entry& entry) {
    return entry.type == FileType::kDirectory ? visit(entry) : Result<bool>(true);
  });
}

Result<std::string> VolumeTransaction::property(const Inode& inode, Property which) {
  std::string whole;
  if (which == Property::kXattrs && !inode.has_xattrs) return whole;
  TRY(reader_->scan(property_range(inode.ino(), which),
                    [&](Key /*key*/, std::string_view piece) -> Result<bool> {
                      if (whole.append(piece).size() > kMaxPropertyBytes)
                        return damaged("property: it is too long");
                      return piece.size() == kPropertyPieceBytes;
                    }));
  return whole;
}

Result<std::optional<Locator>> VolumeTransaction::locate(const Inode& file, uint64_t page) {
  if (!engine_.read_only() || in_past_) return std::nullopt;
  const std::optional<Pointer> pointer = TRY(reader_->page_pointer(page_key(file.ino(), page)));
  if (!pointer) return std::nullopt;
  const uint64_t size = std::min(file.attr.size - page * kPageBytes, kPageBytes);
  return locator_of(*pointer, size, reader_->state().view);
}

Result<Ino> VolumeTransaction::next_orphan(Ino after) {
  Ino found = kNoIno;
  Status damage;  // Orphans that are lost cost only their space.
  TRY(reader_->scan(
      {orphan_key(Ino{raw(after) + 1}), orphan_key(Ino{kInoLimit})},
      [&](Key key, std::string_view /*value*/) -> Result<bool> {
        found = Ino{key.offset};
        return false;
      },
      &damage));
  return found;
}

Status VolumeTransaction::notes(NoteRange range, NoteVisitor visit) {
  Status damage;
  TRY(reader_->scan(
      {note_record(range.begin), note_record(range.end)},
      [&](Key key, std::string_view note) { return visit({Ino{key.object()}, key.offset}, note); },
      &damage));
  return damage;
}

Result<Mutator*> VolumeTransaction::admit(Demand demand) {
  in_place_ = demand.in_place;
  TRY(engine_.admit(*writer_, demand.bytes,
                    demand.frees_space ? Intent::kFree
                    : demand.in_place  ? Intent::kUndecided
                                       : Intent::kGrow));
  return static_cast<Mutator*>(this);
}

Status VolumeTransaction::admit_pages(const Inode& file, uint64_t offset, uint64_t end) {
  if (!in_place_ || 2 * (end - offset) <= writer_->ticket().spare_bytes) return {};
  const bool replaces = TRY(pages_.is_allocated(*writer_, file, offset, end));
  return engine_.admit(*writer_, end - offset, replaces ? Intent::kReplace : Intent::kGrow);
}

Status VolumeTransaction::write(Inode& file, uint64_t offset, std::string_view bytes) {
  TRY(admit_pages(file, offset, offset + bytes.size()));
  return pages_.write(*writer_, file, offset, bytes);
}

Status VolumeTransaction::allocate(Inode& file, uint64_t offset, uint64_t end, bool clears) {
  TRY(admit_pages(file, offset, end));
  return pages_.allocate(*writer_, file, offset, end, clears,
                         /*stores_zeros=*/engine_.backend().traits().appends);
}

Ino VolumeTransaction::new_ino() {
  ++writer_->counters()[kInodeCount];
  return Ino{writer_->counters()[kNextIno]++};
}

void VolumeTransaction::destroy(const Inode& inode) {
  writer_->erase(inode_key(inode.ino()));
  // Only a directory that has lost entries is not empty by now.
  if (inode.attr.is_directory() && inode.attr.size > 0)
    name_index_.erase_all(*writer_, inode.ino());
  --writer_->counters()[kInodeCount];
  writer_->state().freed_bytes += kBytesPerInode;
  FilePages::destroy(*writer_, inode);
  if (inode.has_xattrs || inode.attr.type() == FileType::kSymlink) {
    writer_->erase(KeyRange::from(record_key(RecordKind::kProperty, inode.ino())));
  }
}

void VolumeTransaction::set_property(Inode& inode, Property which, std::string_view value) {
  CHECK(value.size() <= kMaxPropertyBytes);
  const KeyRange range = property_range(inode.ino(), which);
  // A link's target is set only once.
  if (which == Property::kXattrs) {
    if (std::exchange(inode.has_xattrs, !value.empty())) writer_->erase(range);
    if (!value.empty()) writer_->counters()[kHoldsXattrs] = holds_xattrs_ = true;
  }
  for (uint64_t piece = 0; piece * kPropertyPieceBytes < value.size(); ++piece) {
    writer_->put(range.begin.at(range.begin.offset + piece),
                 value.substr(piece * kPropertyPieceBytes, kPropertyPieceBytes));
  }
}

Position VolumeTransaction::insert_entry(const Inode& dir, Stamp birth, std::string_view name,
                                         Ino ino, FileType type) {
  const Position position{raw(birth)};
  writer_->insert(entry_key(dir.ino(), position), encode_entry(name, ino, type).view());
  if (type == FileType::kDirectory) writer_->insert(subdirectory_key(dir.ino(), position), {});
  name_index_.added(*writer_, dir, name, position);
  return position;
}

void VolumeTransaction::retarget_entry(const Inode& dir, const Entry& entry, Ino ino,
                                       FileType type) {
  writer_->put(entry_key(dir.ino(), entry.position), encode_entry(entry.name, ino, type).view());
  if (type == entry.type) return;
  if (type == FileType::kDirectory) writer_->put(subdirectory_key(dir.ino(), entry.position), {});
  if (entry.type == FileType::kDirectory)
    writer_->erase(subdirectory_key(dir.ino(), entry.position));
}

void VolumeTransaction::erase_entry(const Inode& dir, const Entry& entry) {
  writer_->erase(entry_key(dir.ino(), entry.position));
  if (entry.type == FileType::kDirectory)
    writer_->erase(subdirectory_key(dir.ino(), entry.position));
  name_index_.removed(*writer_, dir, entry);
}

}  // namespace bigdir
