#include "fs/proxy/walk_predictor.h"

namespace bigdir::proxy {
namespace {

constexpr size_t kHitsToDetectWalk = 2;
constexpr uint32_t kMaxDirectoriesWithoutUse = 8;

}  // namespace

bool WalkPredictor::passes_through(Ino directory) const {
  return std::any_of(path_.rbegin(), path_.rend(),
                     [&](const Level& level) { return level.ino == directory; });
}

void WalkPredictor::start(const CachedInode& directory, const std::shared_ptr<DirScan>& scan) {
  *this = {};
  path_.push_back({directory.ino(), scan});
}

void WalkPredictor::enter(const CachedInode& directory, const std::shared_ptr<DirScan>& scan,
                          bool expired_unused, size_t max_window) {
  const CachedInode::Name& name = directory.names.back();
  while (path_.back().ino != name.parent->ino()) path_.pop_back();
  Level& parent = path_.back();
  const std::shared_ptr<DirScan> siblings = parent.scan.lock();
  const std::optional<Ordinal> entered = siblings ? siblings->find(name.text) : std::nullopt;
  const bool predicted = entered && was_predicted(*siblings, parent.last, *entered);
  parent.last = entered;
  on_track_ = predicted;
  if (predicted && !expired_unused) {
    window_.hit(kHitsToDetectWalk, max_window);
  } else {
    window_.miss();
  }
  for (const PrefetchKind kind : kPrefetchKinds) {
    if (++directories_since_use_[raw(kind)] > kMaxDirectoriesWithoutUse || !predicted) {
      file_windows_[raw(kind)].miss();
    }
  }
  path_.push_back({directory.ino(), scan});
}

ReadaheadWindow& WalkPredictor::use(PrefetchKind kind) {
  directories_since_use_[raw(kind)] = 0;
  return file_windows_[raw(kind)];
}

std::span<const Ordinal> WalkPredictor::remaining(DirScan& scan, Order order,
                                                  std::optional<Ordinal> last) {
  const std::span<const Ordinal> all = scan.subdirectories(order);
  if (!last || *last < scan.first()) return all;
  return {std::ranges::upper_bound(
              all, *last, [&](Ordinal a, Ordinal b) { return scan.precedes(order, a, b); }),
          all.end()};
}

bool WalkPredictor::was_predicted(DirScan& scan, std::optional<Ordinal> last, Ordinal entered) {
  const bool prefetched = std::exchange(scan[entered].prefetched, false);
  const auto comes_next = [&](Order order) {
    const std::span<const Ordinal> next = remaining(scan, order, last);
    const auto live = std::ranges::find_if(next, [&](Ordinal at) { return !scan[at].removed; });
    return live != next.end() && *live == entered;
  };
  if (comes_next(window_.order)) return true;
  const auto* order = std::ranges::find_if(kOrders, comes_next);
  if (order == kOrders.end()) return prefetched;
  window_.order = *order;
  return true;
}

void WalkPredictor::for_each_upcoming(InodeTable& inodes, Visitor visit) {
  bool enough = false;
  for (auto level = path_.rbegin(); level != path_.rend() && !enough; ++level) {
    CachedInode* const directory = inodes.find(level->ino);
    const std::shared_ptr<DirScan> scan = level->scan.lock();
    if (directory != nullptr && scan) visit_below(*directory, *scan, level->last, visit, enough);
  }
}

void WalkPredictor::visit_below(CachedInode& directory, DirScan& scan, std::optional<Ordinal> last,
                                Visitor visit, bool& enough) {
  for (const Ordinal ordinal : remaining(scan, window_.order, last)) {
    DirScan::Entry& entry = scan[ordinal];
    if (entry.removed || entry.type != FileType::kDirectory) continue;
    const DirState::Dentry* child = InodeTable::child(directory, entry.name);
    CachedInode* const inode = child != nullptr && child->inode->dir_state ? child->inode : nullptr;
    const std::shared_ptr<DirScan> below = visit({directory, entry, inode}, enough);
    if (below && !enough) visit_below(*inode, *below, std::nullopt, visit, enough);
    if (enough) return;
  }
}

}  // namespace bigdir::proxy
