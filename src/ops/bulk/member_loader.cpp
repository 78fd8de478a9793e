#include "ops/bulk/member_loader.h"

#include <unistd.h>

namespace bigdir::ops {
namespace {

constexpr uint64_t kStreamedBytesPerRead = 512 * kKiB;

bool has_holes(const Attr& attr) { return attr.blocks * 512 < attr.size; }

}  // namespace

Status MemberLoader::send(Member member, std::optional<std::string_view> contents) {
  if (wanted_ < Wanted::kTargets) return sink_.add(member);
  if (const Status loaded = load(member, contents); !loaded.ok()) {
    TRY(problems_.skip(member.path, loaded.error()));
    // A directory is still sent, since its entries follow.
    if (!member.attr.is_directory()) return {};
  }
  TRY(sink_.add(member));
  return member.streamed ? stream(member) : Status();
}

Status MemberLoader::load(Member& member, std::optional<std::string_view> contents) {
  const Attr& attr = member.attr;
  if (S_ISLNK(attr.mode)) member.target = target_ = TRY(paths_.fs().read_link(attr.ino));
  if (wanted_ < Wanted::kContents) return {};

  LocalFilesystem& fs = paths_.fs();
  if (S_ISREG(attr.mode) && !contents) TRY(fs.access(paths_.caller(), attr.ino, R_OK));
  if (fs.traits().xattrs) xattrs_ = TRY(fs.get_xattrs(paths_.caller(), attr.ino));
  const bool streams = S_ISREG(attr.mode) && (!contents || has_holes(attr));
  if (streams) TRY(load_extents(attr));
  if (wanted_ == Wanted::kHardLinks) {
    member.link_to = link_to_ = hard_links_.earlier_name(0, attr, member.path);
    if (!member.link_to.empty()) return {};
  }
  member.xattrs = xattrs_;
  member.streamed = streams;
  if (!streams) member.contents = contents.value_or("");
  if (streams && has_holes(attr)) member.extents = extents_;
  return {};
}

Status MemberLoader::load_extents(const Attr& attr) {
  extents_.clear();
  if (!has_holes(attr)) {
    extents_.push_back({0, attr.size});
    return {};
  }
  for (uint64_t offset = 0; offset < attr.size;) {
    TRY(check_interrupt());
    const Result<uint64_t> data = paths_.fs().seek(attr.ino, offset, Seek::kData);
    if (data.code() == ENXIO || TRY(data) >= attr.size) break;
    offset = std::min(TRY(paths_.fs().seek(attr.ino, *data, Seek::kHole)), attr.size);
    extents_.push_back({*data, offset - *data});
  }
  return {};
}

Status MemberLoader::stream(const Member& member) {
  buffer_.resize(kStreamedBytesPerRead);
  for (auto [offset, left] : extents_) {
    while (left > 0) {
      const std::span<char> part = std::span(buffer_).first(std::min(left, kStreamedBytesPerRead));
      const Result<size_t> read = paths_.fs().read(member.attr.ino, offset, part);
      if (!read.ok() || *read == 0) {
        TRY(problems_.skip(member.path,
                           read.ok() ? Error(ENODATA, "it shrank as it was read") : read.error()));
        return sink_.end_contents(std::nullopt);
      }
      TRY(sink_.write(offset, {part.data(), *read}));
      offset += *read;
      left -= *read;
    }
  }
  return sink_.end_contents(member.attr.size);
}

}  // namespace bigdir::ops
