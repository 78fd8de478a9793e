// Listings, of which the next batch is read while the client works through the last.

#include <cstring>

#include "server/bypass/executor.h"

namespace bigdir::bypass {
namespace {

// The client's cache of attributes is several times as large.
constexpr size_t kMaxEntriesWithStats = 1024;

// A file without blocks may have dirty pages in the kernel. See `stat`.
bool is_sure(const Attr* attr) {
  return attr != nullptr && (attr->blocks > 0 || attr->size == 0 || !S_ISREG(attr->mode));
}

}  // namespace

Executor::Count Executor::list(Handle& dir) {
  if (dir.listing == nullptr || (dir.is_anchor && dir.listed_to != request_.offset)) {
    dir.listing = TRY(fs_.open_dir(caller_, dir.ino));
  }
  BatchRequest wanted{.dir = request_.handle,
                      .after = request_.offset,
                      .room = request_.length,
                      .with_stats = request_.flags != 0 && reply_.is_cacheable,
                      .updates = mount_.updates.by_all()};
  const bool is_quiet = wanted.updates == batch_.request.updates;
  if (!batch_.is_unsent || batch_.request != wanted) TRY(read_batch(wanted));
  batch_.is_unsent = false;

  const size_t bytes = TRY(reply_with(batch_.records));
  std::ranges::copy(std::as_bytes(std::span(batch_.stats)),
                    reinterpret_cast<std::byte*>(&channel_.data[bytes]));
  wanted.after = dir.listed_to = reply_.offset = batch_.end;
  if (batch_.is_full && is_quiet && reply_.is_cacheable) next_batch_ = wanted;
  return bytes;
}

void Executor::read_ahead() {
  if (const auto next = std::exchange(next_batch_, std::nullopt)) (void)read_batch(*next);
}

Status Executor::read_batch(const BatchRequest& wanted) {
  const Handle& dir = handles_[wanted.dir];
  // The entries of a mount inside this one would have the attributes of what it covers.
  const bool may_stat =
      wanted.with_stats && rules_for(dir).resolves_paths && fs_.access(caller_, dir.ino, X_OK).ok();
  const size_t room = std::min<uint64_t>(
      wanted.room, kMaxDataBytes - (wanted.with_stats ? kMaxEntriesWithStats * sizeof(Stat) : 0));
  batch_.request = wanted;
  batch_.is_unsent = batch_.is_full = false;
  batch_.end = wanted.after;
  batch_.records.clear();
  batch_.stats.clear();

  const auto add = [&](const ListedEntry& entry) {
    const Dirent head{raw(entry.ino), raw(entry.position),
                      static_cast<uint16_t>(round_up(sizeof head + entry.name.size() + 1, 8)),
                      raw(entry.type)};
    const size_t used = batch_.records.size();
    batch_.is_full = head.bytes > room - used || batch_.stats.size() == kMaxEntriesWithStats;
    if (batch_.is_full) return false;
    batch_.records.resize(used + head.bytes);
    std::memcpy(&batch_.records[used], &head, sizeof head);
    std::memcpy(&batch_.records[used + sizeof head], entry.name.data(), entry.name.size());
    batch_.end = head.position;
    if (wanted.with_stats)
      batch_.stats.push_back(is_sure(entry.attr) ? stat_for(*entry.attr) : Stat{});
    return true;
  };
  const Status listed = dir.listing->read(Position{wanted.after},
                                          may_stat ? Detail::kAttributes : Detail::kNames, add);
  if (batch_.records.empty()) {
    TRY(batch_.is_full ? Error(EINVAL) : listed);
    // The kernel gives ENOENT for a directory that has been removed.
    if (TRY(fs_.get_attr(dir.ino)).links == 0) return Error(ENOENT);
  }
  batch_.is_unsent = true;
  return {};
}

}  // namespace bigdir::bypass
