#include "server/fuse/dirent_buffer.h"

#include <linux/fuse.h>

#include <cstring>

namespace bigdir::fuse {

Status DirentBuffer::fill(const Request& request, Listing& listing, Detail detail, uint64_t limit) {
  Status outcome = listing.read(query_.after, detail, [&](const ListedEntry& entry) {
    is_full_ = entries_ == limit || !add(request, entry);
    return !is_full_;
  });
  // Entries already added carry lookup counts. The kernel gets the error when it asks for more.
  return entries_ > 0 ? Status() : outcome;
}

void DirentBuffer::send(Request& request) {
  for (const Ino ino : rewritten_) request.context.invalidator.invalidate_pages(ino);
  if (!looked_up_.empty() && request.context.delegations.is_granting()) delegate(request);
  const bool accepted = request.reply(fuse_reply_buf, memory_.bytes().data(), used_).ok();
  request.context.account_lookups(looked_up_, accepted);
}

void DirentBuffer::delegate(const Request& request) {
  for (size_t at = 0; at < used_;) {
    auto& entry = *reinterpret_cast<fuse_entry_out*>(&memory_.bytes()[at]);
    const auto& dirent = *reinterpret_cast<fuse_dirent*>(&memory_.bytes()[at + sizeof entry]);
    at += FUSE_DIRENT_ALIGN(FUSE_NAME_OFFSET_DIRENTPLUS + dirent.namelen);
    if (entry.nodeid == 0) continue;
    const uint64_t granted =
        request.delegate(Ino{entry.nodeid}, dir_, {dirent.name, dirent.namelen}).count();
    const auto lengthen = [granted](uint64_t& seconds, uint32_t& nanoseconds) {
      if (seconds >= granted || seconds + nanoseconds == 0) return;
      seconds = granted;
      nanoseconds = 0;
    };
    lengthen(entry.entry_valid, entry.entry_valid_nsec);
    lengthen(entry.attr_valid, entry.attr_valid_nsec);
  }
}

std::optional<DirentQuery> DirentBuffer::sequel() const {
  if (!is_full_ || entries_ == 0) return std::nullopt;
  return DirentQuery{last_, query_.bytes, query_.kind};
}

bool DirentBuffer::add(const Request& request, const ListedEntry& entry) {
  const size_t prefix = query_.kind == DirentKind::kPlus ? sizeof(fuse_entry_out) : 0;
  const size_t bytes = prefix + FUSE_DIRENT_ALIGN(FUSE_NAME_OFFSET + entry.name.size());
  if (bytes > memory_.bytes().size() - used_) return false;
  char* record = &memory_.bytes()[used_];
  if (entry.attr != nullptr) {
    const fuse_entry_param attributes = entry_of(request.context, *entry.attr);
    fuse_add_direntry_plus(request.handle(), record, bytes, "", &attributes, 0);
    looked_up_.push_back(entry.attr->ino);
    if (request.context.has_stale_pages(*entry.attr)) rewritten_.push_back(entry.attr->ino);
  } else if (prefix > 0) {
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

}  // namespace bigdir::fuse
