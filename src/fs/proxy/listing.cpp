#include "fs/proxy/listing.h"

namespace bigdir::proxy {
namespace {

Position position_of(Ordinal ordinal) { return Position{ordinal + raw(kFirstNamePosition)}; }

Ordinal ordinal_after(Position position) {
  return position <= kDotDotPosition ? 0 : raw(position) - raw(kDotDotPosition);
}

// A complete scan is shared among listings. An incomplete one has a single reader, which may then
// trim it, so that a directory of any size passes through a bounded buffer.
bool can_join(const std::shared_ptr<Scan>& scan) {
  return scan && !scan->failure && (scan->complete() || scan->readers == 0);
}

// Reads a directory from a Scan, where positions are ordinals.
class ScanListing final : public Listing {
 public:
  // Takes over one hold on the directory, and one of its openers.
  ScanListing(Core& core, Ino ino) : core_(core), ino_(ino) {}

  ~ScanListing() override {
    {
      const Lock lock(core_.mutex);
      switch_to(nullptr);
      --directory().directory->openers;
    }
    core_.release(ino_, 1);
  }

  // Only to learn, as early as opendir would, whether the directory can be read.
  Status open() {
    const Lock lock(core_.mutex);
    if (directory().removed_here) return {};
    if (!TRY(joinable_scan())) return open_own_scan();
    core_.pinner.opened(directory());
    return {};
  }

  Status read(Position after, Detail detail, EntrySink sink) override {
    const Lock lock(core_.mutex);
    if (directory().removed_here) return {};
    Ordinal next = ordinal_after(after);
    if (after == kListingStart) {
      TRY(start());
    } else if (!started_ || next < scan_->first()) {
      TRY(resume(next));
    }
    for (bool offered = false; !offered;) {
      TRY(reach(next));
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
    return core_.ask(
        {{Need::kInode, ino_}},
        [&core = core_](Turn& turn) -> Status {
          return TRY(core.source->open_directory(turn.places[0]))->file().sync(false);
        },
        Patience::kWhileAlive);
  }

 private:
  enum class Outcome : uint8_t { kTaken, kRefused, kSkipped };

  Node& directory() REQUIRES(core_.mutex) { return core_.node(ino_); }

  void switch_to(std::shared_ptr<Scan> scan) REQUIRES(core_.mutex) {
    if (scan) ++scan->readers;
    if (scan_ && --scan_->readers == 0 && !directory().removed_here) {
      core_.cache.tree.park_scan(directory(), scan_);
    }
    scan_ = std::move(scan);
    started_ = false;
  }

  // The latest scan or none, once it is known whether a guess has managed to open the directory.
  Result<std::shared_ptr<Scan>> joinable_scan() REQUIRES(core_.mutex) {
    const std::shared_ptr<Scan> scan = core_.cache.fresh_scan(directory());
    if (!can_join(scan)) return nullptr;
    TRY(core_.await([&] { return scan->stream || scan->complete() || scan->failure; }));
    return can_join(scan) && scan->first() == 0 ? scan : nullptr;
  }

  Status open_own_scan() REQUIRES(core_.mutex) {
    switch_to(core_.cache.tree.add_scan(directory()));
    core_.mutex.unlock();
    Result<std::shared_ptr<SourceDirectory>> stream = core_.ask(
        {{Need::kInode, ino_}},
        [&core = core_, ino = ino_](Turn& turn) -> Result<std::shared_ptr<SourceDirectory>> {
          auto opened = TRY(core.fetcher.open_directory(turn.places[0]));
          const FileId id = opened->file().id();
          const Lock lock(core.mutex);
          core.cache.tree.pin(core.node(ino), {opened, &opened->file()}, id);
          return opened;
        });
    core_.mutex.lock();
    if (!stream.ok()) {
      switch_to(nullptr);
      return stream.error();
    }
    scan_->stream = stream.take();
    return {};
  }

  Status follow(std::shared_ptr<Scan> shared) REQUIRES(core_.mutex) {
    if (shared) {
      switch_to(std::move(shared));
    } else {
      if (!scan_ || started_) TRY(open_own_scan());
      core_.cache.begin_scan(directory(), scan_);
    }
    started_ = true;
    horizon_ = scan_->births();
    return {};
  }

  Status start() REQUIRES(core_.mutex) {
    if (started_) switch_to(nullptr);
    const std::shared_ptr<Scan> previous = directory().directory->latest.lock();
    const std::shared_ptr<Scan> shared = TRY(joinable_scan());
    const bool guessed = previous && std::exchange(previous->guessed, false);
    core_.counters.listings.count(shared != nullptr);
    core_.counters.guesses_used += guessed && shared;
    TRY(follow(shared));
    core_.guesser.listing(directory(), scan_, guessed && !shared && !previous->failure);
    return {};
  }

  // A position comes from an earlier read, so the scan that gave it out serves even if expired.
  Status resume(Ordinal next) REQUIRES(core_.mutex) {
    const std::shared_ptr<Scan> latest = directory().directory->latest.lock();
    const bool serves =
        can_join(latest) && latest->first() <= next && (latest->stream || latest->complete());
    return follow(serves ? latest : nullptr);
  }

  // Waits until the entry is in, or is known not to exist.
  Status reach(Ordinal next) REQUIRES(core_.mutex) {
    for (;;) {
      if (scan_->readers == 1) core_.cache.tree.trim_scan(*scan_, next);
      read_ahead(next);
      if (next < scan_->end() || scan_->complete()) return {};
      if (scan_->failure) return *std::exchange(scan_->failure, std::nullopt);
      const uint64_t round = scan_->rounds;
      TRY(core_.await([&] { return scan_->rounds != round; }));
    }
  }

  // Refills the buffer to its high mark whenever it is down to half of that.
  void read_ahead(Ordinal next) REQUIRES(core_.mutex) {
    next = std::min(next, scan_->end());
    const uint64_t high_mark = core_.guesser.entries_ahead(next);
    if (scan_->end() - next > high_mark / 2) return;
    scan_->goal = std::max(scan_->goal, next + high_mark);
    core_.fetcher.start_filling(ino_, scan_);
  }

  bool offer_dots(Position after, EntrySink sink) REQUIRES(core_.mutex) {
    const Node& self = directory();
    const Node& parent = self.names.empty() ? self : *self.names.back().directory;
    return (after == kDotPosition ||
            sink({".", kDotPosition, self.attr.shown_ino(), FileType::kDirectory, nullptr})) &&
           sink({"..", kDotDotPosition, parent.attr.shown_ino(), FileType::kDirectory, nullptr});
  }

  Result<Outcome> offer(Ordinal ordinal, Detail detail, EntrySink sink) REQUIRES(core_.mutex) {
    const Scan::Entry& entry = (*scan_)[ordinal];
    if (entry.gone || entry.birth > horizon_) return Outcome::kSkipped;
    ListedEntry listed{entry.name, position_of(ordinal), entry.ino, entry.type, nullptr};
    if (detail == Detail::kNames && entry.type != kUnknownType) {
      return sink(listed) ? Outcome::kTaken : Outcome::kRefused;
    }

    // The entry stays where it is meanwhile: only a scan's sole reader trims it.
    core_.mutex.unlock();
    const Result<Attr> attr = core_.lookup(ino_, entry.name);
    core_.mutex.lock();
    if (attr.code() == ENOENT) return Outcome::kSkipped;
    if (attr.gave_up()) return attr.error();
    if (attr.ok()) {
      listed.ino = attr->shown_ino();
      listed.type = attr->type();
      if (detail != Detail::kNames) listed.attr = &*attr;
    }
    const bool taken = sink(listed);
    if (attr.ok() && !(taken && detail == Detail::kLookups)) {
      core_.cache.tree.release(core_.node(attr->ino), 1);
    }
    return taken ? Outcome::kTaken : Outcome::kRefused;
  }

  Core& core_;
  const Ino ino_;
  std::shared_ptr<Scan> scan_;
  uint32_t horizon_ = 0;  // Entries born after it are hidden, so that the listing ends.
  bool started_ = false;
};

}  // namespace

Result<std::unique_ptr<Listing>> open_listing(Core& core, Ino dir) {
  {
    const Lock lock(core.mutex);
    Node& directory = *TRY(core.find(dir));
    if (!directory.directory) return Error(ENOTDIR);
    core.cache.tree.hold(directory);
    ++directory.directory->openers;
  }
  auto listing = std::make_unique<ScanListing>(core, dir);
  TRY(listing->open());
  return listing;
}

}  // namespace bigdir::proxy
