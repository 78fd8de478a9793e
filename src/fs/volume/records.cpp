#include "fs/volume/records.h"

#include <fmt/core.h>

#include "fs/name.h"

namespace bigdir {
namespace {

enum InodeFlag : uint8_t {
  kHasXattrs = 1,
  kHoldsLinkedFile = 2,
  kOwnMtime = 4,  // Otherwise it equals the ctime.
  kOwnAtime = 8,  // Otherwise it equals the mtime.
  kHasDevice = 16,
  kHasPosition = 32,
};

bool is_file_type(FileType type) {
  switch (type) {
    case FileType::kFifo:
    case FileType::kCharDevice:
    case FileType::kDirectory:
    case FileType::kBlockDevice:
    case FileType::kRegular:
    case FileType::kSymlink:
    case FileType::kSocket:
      return true;
  }
  return false;
}

// A file's times are usually close together, so each is stored as its distance from the last.
template <size_t Capacity>
void encode_time(Encoder<Capacity>& out, Time time, Time last) {
  out.signed_number(static_cast<int64_t>(static_cast<uint64_t>(time.seconds) - last.seconds));
  out.fixed(time.nanoseconds, 4);
}

Time decode_time(Decoder& in, Time last) {
  const Time time{static_cast<int64_t>(static_cast<uint64_t>(in.signed_number()) + last.seconds),
                  static_cast<uint32_t>(in.fixed(4))};
  if (time.nanoseconds >= kNanosecondsPerSecond) in.fail();
  return time;
}

}  // namespace

Encoder<16 * kMaxNumberBytes> encode_inode(const Inode& inode) {
  const Attr& attr = inode.attr;
  const uint8_t flags =
      (inode.has_xattrs ? kHasXattrs : 0) | (inode.holds_linked_file ? kHoldsLinkedFile : 0) |
      (attr.mtime != attr.ctime ? kOwnMtime : 0) | (attr.atime != attr.mtime ? kOwnAtime : 0) |
      (attr.device != 0 ? kHasDevice : 0) | (inode.position != kListingStart ? kHasPosition : 0);
  Encoder<16 * kMaxNumberBytes> out;
  out.byte(flags);
  out.fixed(attr.mode, 2);
  out.number(attr.links);
  out.number(attr.uid);
  out.number(attr.gid);
  out.number(attr.size);
  out.number(attr.blocks);
  out.number(raw(inode.parent));
  if ((flags & kHasPosition) != 0) out.number(raw(inode.position));
  encode_time(out, attr.ctime, {});
  if ((flags & kOwnMtime) != 0) encode_time(out, attr.mtime, attr.ctime);
  if ((flags & kOwnAtime) != 0) encode_time(out, attr.atime, attr.mtime);
  if ((flags & kHasDevice) != 0) out.number(attr.device);
  if (attr.is_directory()) {
    out.number(inode.entries);
    out.number(raw(inode.next_stamp));
  }
  return out;
}

// Most of a listing's time is here, and g++ would call the decoder for each number.
[[gnu::flatten]] Result<Inode> decode_inode(Ino ino, std::string_view value) {
  Decoder in(value);
  Result<Inode> result(std::in_place);
  Inode& inode = *result;
  Attr& attr = inode.attr;
  const uint8_t flags = in.byte();
  inode.has_xattrs = (flags & kHasXattrs) != 0;
  inode.holds_linked_file = (flags & kHoldsLinkedFile) != 0;
  attr.ino = ino;
  attr.mode = in.fixed(2);
  attr.links = in.number<uint32_t>();
  attr.uid = in.number<uint32_t>();
  attr.gid = in.number<uint32_t>();
  attr.size = in.number<int64_t>();
  attr.blocks = in.number<int64_t>();
  inode.parent = Ino{in.number()};
  if ((flags & kHasPosition) != 0) inode.position = Position{in.number()};
  attr.ctime = decode_time(in, {});
  attr.mtime = (flags & kOwnMtime) != 0 ? decode_time(in, attr.ctime) : attr.ctime;
  attr.atime = (flags & kOwnAtime) != 0 ? decode_time(in, attr.mtime) : attr.mtime;
  if ((flags & kHasDevice) != 0) attr.device = in.number();
  if (attr.is_directory()) {
    inode.entries = in.number();
    inode.next_stamp = Stamp{in.number()};
  }
  if (!in.done() || !is_file_type(attr.type()) || raw(inode.parent) >= kInoLimit ||
      inode.next_stamp < kFirstStamp || raw(inode.next_stamp) >= kPositionLimit) {
    result = damaged(fmt::format("inode {}", raw(ino)));
  }
  return result;
}

Encoder<1 + kMaxNumberBytes + kMaxNameBytes> encode_entry(std::string_view name, Ino ino,
                                                          FileType type) {
  Encoder<1 + kMaxNumberBytes + kMaxNameBytes> out;
  out.number(raw(ino) << 4 | raw(type));
  out.bytes(name);
  return out;
}

Result<Entry> decode_entry(Key key, std::string_view value) {
  Decoder in(value);
  const uint64_t target = in.number();
  const Entry entry{in.rest(), Position{key.offset}, Ino{target >> 4},
                    static_cast<FileType>(target & 0xf)};
  if (!check_name(entry.name).ok() || !is_file_type(entry.type) || entry.ino <= kRootIno ||
      raw(entry.ino) >= kInoLimit) {
    return damaged(fmt::format("entry {} of directory {}", key.offset, key.object()));
  }
  return entry;
}

Locator locator_of(const Pointer& page, uint32_t size, uint32_t view) {
  // What does not fit only fails its checksum.
  const auto both = std::bit_cast<std::array<uint32_t, 2>>(page.segment.serial << 16 | page.length);
  const auto sum = std::bit_cast<std::array<uint32_t, 2>>(page.checksum);
  return {{page.segment.slot, both[0], both[1], page.offset, sum[0], sum[1], view}, size};
}

uint32_t view_of(const Locator& locator) { return locator.place.back(); }

Pointer page_of(const Locator& locator) {
  const auto& [slot, both_low, both_high, offset, sum_low, sum_high, view] = locator.place;
  return {{slot, uint64_t{both_high} << 16 | both_low >> 16},
          offset,
          both_low & 0xffff,
          uint64_t{sum_high} << 32 | sum_low};
}

bool entry_has_name(std::string_view value, std::string_view name) {
  if (!value.ends_with(name)) return false;
  Decoder in(value);
  in.number();
  return in.remaining() == name.size();
}

Status unless_entries_are_whole(kv::ReadTransaction& tx, const Inode& dir, const Error& damage) {
  if (dir.entries > kEntriesPerScan) return damage;  // Counting cannot release the lock.
  uint64_t readable = 0;
  Status passed;
  const auto count = [&](Key /*key*/, std::string_view /*value*/) -> Result<bool> {
    return ++readable <= dir.entries;
  };
  TRY(tx.scan(KeyRange::from(entry_key(dir.ino(), kListingStart)), count, &passed));
  return readable == dir.entries ? Status() : damage;
}

Result<std::optional<Entry>> entry_named(kv::ReadTransaction& tx, Ino dir, Position position,
                                         std::string_view name) {
  const Key key = entry_key(dir, position);
  const std::optional<std::string_view> value = TRY(tx.get(key));
  if (!value || !entry_has_name(*value, name)) return std::nullopt;
  Entry entry = TRY(decode_entry(key, *value));
  entry.name = name;
  return entry;
}

}  // namespace bigdir
