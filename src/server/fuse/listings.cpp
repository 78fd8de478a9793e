#include <linux/fuse.h>

#include <algorithm>
#include <cstring>

#include "server/fuse/buffer.h"
#include "server/fuse/operations.h"
#include "server/fuse/request.h"

namespace bigdir::fuse {
namespace {

// Names without attributes come in runs that start this short and double, so that a caller who
// does want attributes is detected after few lookups.
constexpr uint64_t kMinBareRun = 192;
// The kernel's inodes for this many are still in the CPU's cache when the caller stats them.
constexpr uint64_t kMaxFullRun = 384;

// Packs the records of one reply to READDIR or READDIRPLUS.
class DirentBuffer {
 public:
  DirentBuffer(Request& request, size_t bytes, bool plus)
      : request_(request), memory_(std::min(bytes, kMaxSmallBufferBytes)), plus_(plus) {}

  // Adds the entries beyond `after`, up to `limit` of them.
  Status fill(Listing& listing, Position after, Detail detail, uint64_t limit) {
    Status outcome = listing.read(
        after, detail, [&](const ListedEntry& entry) { return entries_ < limit && add(entry); });
    // Entries already added carry lookup counts. The kernel gets the error when it asks for more.
    return entries_ > 0 ? Status() : outcome;
  }

  void send() {
    for (const Ino ino : rewritten_) request_.context.invalidator.invalidate_pages(ino);
    const bool accepted = request_.reply(fuse_reply_buf, buffer_.data(), used_).ok();
    request_.context.account_lookups(looked_up_, accepted);
  }

  uint64_t entries() const { return entries_; }
  Position last() const { return last_; }

 private:
  bool add(const ListedEntry& entry) {
    const size_t prefix = plus_ ? sizeof(fuse_entry_out) : 0;
    const size_t bytes = prefix + FUSE_DIRENT_ALIGN(FUSE_NAME_OFFSET + entry.name.size());
    if (bytes > buffer_.size() - used_) return false;
    char* record = &buffer_[used_];
    if (entry.attr != nullptr) {
      const fuse_entry_param attributes = entry_of(request_.context, *entry.attr);
      fuse_add_direntry_plus(request_.handle(), record, bytes, "", &attributes, 0);
      looked_up_.push_back(entry.attr->ino);
      if (request_.context.has_stale_pages(*entry.attr)) rewritten_.push_back(entry.attr->ino);
    } else if (plus_) {
      std::memset(record, 0, sizeof(fuse_entry_out));  // Node 0: the kernel builds no inode.
    }
    // By hand, since libfuse would have each name copied and measured again.
    auto* dirent = reinterpret_cast<fuse_dirent*>(record + prefix);
    std::memset(record + bytes - sizeof(uint64_t), 0, sizeof(uint64_t));
    dirent->ino = raw(entry.ino);
    dirent->off = raw(entry.position);
    dirent->namelen = entry.name.size();
    dirent->type = raw(entry.type);
    std::memcpy(dirent->name, entry.name.data(), entry.name.size());
    used_ += bytes;
    ++entries_;
    last_ = entry.position;
    return true;
  }

  Request& request_;
  const Buffer memory_;
  const std::span<char> buffer_ = memory_.bytes();
  const bool plus_;
  size_t used_ = 0;
  uint64_t entries_ = 0;
  Position last_{};
  std::vector<Ino> looked_up_;
  std::vector<Ino> rewritten_;
};

OpenDirectory& directory_of(const fuse_file_info* info) {
  return *Handles<OpenDirectory>::get(info->fh);
}

Position position_of(off_t offset) { return Position{static_cast<uint64_t>(offset)}; }

// Loads the next run into the caches while the caller is busy with this one. It opens a listing
// of its own, because the caller may close theirs at any moment after the reply.
Status read_ahead(Filesystem& fs, Ino dir, Position after) {
  uint64_t entries = 0;
  return TRY(fs.open_dir(kKernelCaller, dir))
      ->read(after, Detail::kAttributes,
             [&](const ListedEntry& /*entry*/) { return ++entries < kMaxFullRun; });
}

// Never asks the kernel to cache the listing: its cache loses names when listings overlap.
Status on_opendir(Request& request, fuse_ino_t dir, fuse_file_info* info) {
  auto opened = std::make_unique<OpenDirectory>();
  opened->listing = TRY(request.fs.open_dir(kKernelCaller, Ino{dir}));
  info->fh = request.context.directories.add(std::move(opened));
  if (!request.reply(fuse_reply_open, info).ok()) request.context.directories.remove(info->fh);
  return {};
}

Status on_readdir(Request& request, fuse_ino_t /*dir*/, size_t size, off_t offset,
                  fuse_file_info* info) {
  DirentBuffer dirents(request, size, false);
  TRY(dirents.fill(*directory_of(info).listing, position_of(offset), Detail::kNames, UINT64_MAX));
  dirents.send();
  return {};
}

Status on_readdirplus(Request& request, fuse_ino_t dir, size_t size, off_t offset,
                      fuse_file_info* info) {
  OpenDirectory& opened = directory_of(info);
  ListingAdvisor& advisor = request.context.advisor;
  DirentBuffer dirents(request, size, true);
  const bool with_attributes = advisor.has_credit(request.thread());
  if (with_attributes) {
    TRY(dirents.fill(*opened.listing, position_of(offset), Detail::kLookups, kMaxFullRun));
    advisor.gave_attributes(request.thread(), dirents.entries());
    opened.bare_run = 0;
  } else {
    TRY(dirents.fill(*opened.listing, position_of(offset), Detail::kNames,
                     std::max(opened.bare_run, kMinBareRun)));
    advisor.gave_names(request.thread(), Ino{dir}, dirents.entries());
    opened.bare_run += dirents.entries();
  }
  dirents.send();
  if (with_attributes && dirents.entries() == kMaxFullRun && !request.context.traits.opens_files) {
    (void)read_ahead(request.fs, Ino{dir}, dirents.last());
  }
  return {};
}

Status on_fsyncdir(Request& /*request*/, fuse_ino_t /*dir*/, int /*data_only*/,
                   fuse_file_info* info) {
  return directory_of(info).listing->sync();
}

Status on_releasedir(Request& request, fuse_ino_t /*dir*/, fuse_file_info* info) {
  request.context.directories.remove(info->fh);
  return {};
}

}  // namespace

void add_listing_operations(fuse_lowlevel_ops& operations) {
  operations.opendir = handle<on_opendir>;
  operations.readdir = handle<on_readdir>;
  operations.readdirplus = handle<on_readdirplus>;
  operations.fsyncdir = handle<on_fsyncdir>;
  operations.releasedir = handle<on_releasedir>;
}

}  // namespace bigdir::fuse
