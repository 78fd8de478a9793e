#include "fs/proxy/fetcher.h"
#include "fs/proxy/pins.h"
#include "fs/proxy/proxy_filesystem.h"

namespace bigdir::proxy {
namespace {

Position position_of(Ordinal ordinal) { return Position{ordinal + raw(kFirstNamePosition)}; }

Ordinal ordinal_after(Position position) {
  return position <= kDotDotPosition ? 0 : raw(position) - raw(kDotDotPosition);
}

// A complete scan is shared among listings. An incomplete one has a single reader, which may then
// trim it, so that a directory of any size passes through a bounded buffer.
bool can_join(const std::shared_ptr<DirScan>& scan) {
  return scan && !scan->failure && (scan->complete() || scan->readers == 0);
}

// Reads a directory from a DirScan, where positions are ordinals.
class ScanListing final : public Listing {
 public:
  // Takes over a lookup count of the directory, and one of its `openers`.
  ScanListing(ProxyState& proxy, Ino ino) : proxy_(proxy), ino_(ino) {}

  ~ScanListing() override {
    {
      const Lock lock(proxy_.mutex);
      switch_to(nullptr);
      --directory().dir_state->openers;
    }
    proxy_.release(ino_, 1);
  }

  // Reports an unreadable directory as early as opendir would.
  Status open() {
    const Lock lock(proxy_.mutex);
    if (directory().removed_here) return {};
    if (!TRY(joinable_scan())) return open_own_scan();
    pin_later(proxy_, directory());
    return {};
  }

  Status read(Position after, Detail detail, EntrySink sink) override {
    const Lock lock(proxy_.mutex);
    if (directory().removed_here) return {};
    const Ordinal first = ordinal_after(after);
    Ordinal next = first;
    if (after == kListingStart) {
      TRY(start());
    } else if (!started_ || next < scan_->first()) {
      TRY(resume(next));
    }
    for (bool offered = false; !offered;) {
      TRY(reach(next, first));
      if (after < kDotDotPosition) {
        if (!offer_dots(after, sink)) return {};
        offered = true;
      }
      for (; next < scan_->end(); ++next) {
        const Result<Outcome> outcome = offer(next, detail, sink);
        if (!outcome.ok()) return offered ? Status() : outcome.error();
        if (*outcome == Outcome::kRefused) return {};
        offered |= *outcome == Outcome::kTaken;
      }
      if (scan_->complete()) break;
    }
    read_ahead(next);
    return {};
  }

  Status sync() override {
    return proxy_.execute(
        {{Operand::kInode, ino_}},
        [&proxy = proxy_](Request& request) -> Status {
          return TRY(proxy.source->open_directory(request.locations[0]))->file().sync(false);
        },
        Timeout::kExtendable);
  }

 private:
  enum class Outcome : uint8_t { kTaken, kRefused, kSkipped };

  CachedInode& directory() REQUIRES(proxy_.mutex) { return proxy_.inode(ino_); }

  void switch_to(std::shared_ptr<DirScan> scan) REQUIRES(proxy_.mutex) {
    if (scan) ++scan->readers;
    if (scan_ && --scan_->readers == 0 && !directory().removed_here) {
      proxy_.cache.inodes.park_scan(directory(), scan_);
    }
    scan_ = std::move(scan);
    started_ = false;
  }

  // The latest scan, or null. Waits for a prefetch that is still opening the directory.
  Result<std::shared_ptr<DirScan>> joinable_scan() REQUIRES(proxy_.mutex) {
    const std::shared_ptr<DirScan> scan = proxy_.cache.fresh_scan(directory());
    if (!can_join(scan)) return nullptr;
    TRY(proxy_.await([&] { return scan->stream || scan->complete() || scan->failure; }));
    return can_join(scan) && scan->first() == 0 ? scan : nullptr;
  }

  Status open_own_scan() REQUIRES(proxy_.mutex) {
    switch_to(proxy_.cache.inodes.add_scan(directory()));
    const auto work = [&proxy = proxy_, ino = ino_](Request& request) {
      auto opened = open_stream(proxy, request.locations[0]);
      if (!opened.ok()) return opened;
      SourceFile& file = (*opened)->file();
      const FileId id = file.id();
      const Lock lock(proxy.mutex);
      proxy.cache.inodes.pin(proxy.inode(ino), {*opened, &file}, id);
      return opened;
    };
    auto stream = proxy_.unlocked([&] { return proxy_.execute({{Operand::kInode, ino_}}, work); });
    if (!stream.ok()) {
      switch_to(nullptr);
      return stream.error();
    }
    scan_->stream = stream.take();
    return {};
  }

  Status follow(std::shared_ptr<DirScan> shared) REQUIRES(proxy_.mutex) {
    if (shared) {
      switch_to(std::move(shared));
    } else {
      if (!scan_ || started_) TRY(open_own_scan());
      proxy_.cache.begin_scan(directory(), scan_);
    }
    started_ = true;
    visible_additions_ = scan_->additions();
    return {};
  }

  Status start() REQUIRES(proxy_.mutex) {
    if (started_) switch_to(nullptr);
    const std::shared_ptr<DirScan> previous = directory().dir_state->latest_scan.lock();
    const std::shared_ptr<DirScan> shared = TRY(joinable_scan());
    const bool prefetched = previous && std::exchange(previous->prefetched, false);
    proxy_.counters.listings.count(shared != nullptr);
    proxy_.counters.prefetches_used += prefetched && shared;
    TRY(follow(shared));
    scan_->visited = true;
    proxy_.prefetcher.on_list(directory(), !shared);
    return {};
  }

  // A position comes from an earlier read, so its scan is used even if it has expired.
  Status resume(Ordinal next) REQUIRES(proxy_.mutex) {
    const std::shared_ptr<DirScan> latest_scan = directory().dir_state->latest_scan.lock();
    const bool serves = can_join(latest_scan) && latest_scan->first() <= next &&
                        (latest_scan->stream || latest_scan->complete());
    return follow(serves ? latest_scan : nullptr);
  }

  // Waits until `next` is buffered or the scan ends. Entries from `first` on stay, since the caller
  // repeats its position if it takes none.
  Status reach(Ordinal next, Ordinal first) REQUIRES(proxy_.mutex) {
    for (;;) {
      if (scan_->readers == 1) proxy_.cache.inodes.trim_scan(*scan_, first);
      read_ahead(next);
      if (next < scan_->end() || scan_->complete()) return {};
      if (scan_->failure) return *std::exchange(scan_->failure, std::nullopt);
      const uint64_t batches = scan_->batches_read;
      TRY(proxy_.await([&] { return scan_->batches_read != batches; }));
    }
  }

  // Refills the buffer to its high mark whenever it is down to half of that.
  void read_ahead(Ordinal next) REQUIRES(proxy_.mutex) {
    next = std::min(next, scan_->end());
    const uint64_t high_mark = proxy_.prefetcher.entries_ahead(next);
    if (scan_->end() - next > high_mark / 2) return;
    scan_->fill_limit = std::max(scan_->fill_limit, next + high_mark);
    start_filling(proxy_, ino_, scan_);
  }

  bool offer_dots(Position after, EntrySink sink) REQUIRES(proxy_.mutex) {
    const CachedInode& self = directory();
    const CachedInode& parent = self.names.empty() ? self : *self.names.back().parent;
    return (after == kDotPosition ||
            sink({".", kDotPosition, self.attr.shown_ino(), FileType::kDirectory, nullptr})) &&
           sink({"..", kDotDotPosition, parent.attr.shown_ino(), FileType::kDirectory, nullptr});
  }

  Result<Outcome> offer(Ordinal ordinal, Detail detail, EntrySink sink) REQUIRES(proxy_.mutex) {
    const DirScan::Entry& entry = (*scan_)[ordinal];
    if (entry.removed || entry.added_at > visible_additions_) return Outcome::kSkipped;
    ListedEntry listed{entry.name, position_of(ordinal), entry.ino, entry.type, nullptr};
    if (detail == Detail::kNames && entry.type != kUnknownType) {
      return sink(listed) ? Outcome::kTaken : Outcome::kRefused;
    }
    if (detail == Detail::kLookups && entry.type != kUnknownType) {
      return offer_if_ready(entry, listed, sink);
    }

    // `entry` stays valid without the lock: only a scan's sole reader trims it.
    const Result<Attr> attr = proxy_.unlocked([&] { return proxy_.lookup(ino_, entry.name); });
    if (attr.code() == ENOENT) return Outcome::kSkipped;
    if (attr.gave_up()) return attr.error();
    if (attr.ok()) {
      listed.ino = attr->shown_ino();
      listed.type = attr->type();
      if (detail != Detail::kNames) listed.attr = &*attr;
    }
    const bool taken = sink(listed);
    if (attr.ok() && !(taken && detail == Detail::kLookups)) {
      proxy_.cache.inodes.release(proxy_.inode(attr->ino), 1);
    }
    return taken ? Outcome::kTaken : Outcome::kRefused;
  }

  // The kernel only guesses that its caller wants attributes, so they must cost no round trip.
  Result<Outcome> offer_if_ready(const DirScan::Entry& entry, ListedEntry listed, EntrySink sink)
      REQUIRES(proxy_.mutex) {
    CachedInode* known = nullptr;
    TRY(proxy_.await([&] {
      proxy_.mutex.assume_held();
      known = proxy_.cache.fresh_child(directory(), entry.name);
      return known != nullptr || scan_->stats_under_way == 0;
    }));
    // An open file's pages would have to be checked.
    if (known == nullptr || !known->exists() || (known->file_state && known->is_open())) {
      return sink(listed) ? Outcome::kTaken : Outcome::kRefused;
    }
    const Attr attr = proxy_.reply_from_cache(directory(), entry.name, *known);
    listed.ino = attr.shown_ino();
    listed.type = attr.type();
    listed.attr = &attr;
    if (!sink(listed)) {
      proxy_.cache.inodes.release(*known, 1);
      return Outcome::kRefused;
    }
    proxy_.counters.attributes.count(true);
    proxy_.prefetcher.on_listed_attributes(directory(), entry);
    return Outcome::kTaken;
  }

  ProxyState& proxy_;
  const Ino ino_;
  std::shared_ptr<DirScan> scan_;
  uint32_t visible_additions_ = 0;  // Later ones are hidden, so that the listing ends.
  bool started_ = false;
};

}  // namespace

Result<std::unique_ptr<Listing>> ProxyFilesystem::open_dir(const Caller& /*caller*/, Ino dir) {
  ProxyState& proxy = *proxy_;
  {
    const Lock lock(proxy.mutex);
    CachedInode& directory = *TRY(proxy.find(dir));
    if (!directory.dir_state) return Error(ENOTDIR);
    proxy.cache.inodes.retain(directory);
    ++directory.dir_state->openers;
  }
  auto listing = std::make_unique<ScanListing>(proxy, dir);
  TRY(listing->open());
  return listing;
}

}  // namespace bigdir::proxy
