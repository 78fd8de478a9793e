#pragma once

#include <vector>

#include "fs/proxy/cache.h"

namespace bigdir::proxy {

// Follows one caller's depth-first walk, and predicts which directories it will list next. Guarded
// by ProxyState::mutex.
class WalkPredictor {
 public:
  // A predicted directory: an entry of `parent`, and its inode if that is cached.
  struct Upcoming {
    CachedInode& parent;
    DirScan::Entry& entry;
    CachedInode* inode;
  };
  // Returns the directory's scan to descend into it. Sets `enough` to stop.
  using Visitor = absl::FunctionRef<std::shared_ptr<DirScan>(const Upcoming& next, bool& enough)>;

  bool passes_through(Ino directory) const;
  Ino position() const { return path_.back().ino; }

  void start(const CachedInode& directory, const std::shared_ptr<DirScan>& scan);
  // The walk must pass through the directory's parent. `expired_unused` says that its prefetched
  // listing expired before this use.
  void enter(const CachedInode& directory, const std::shared_ptr<DirScan>& scan,
             bool expired_unused, size_t max_window);

  // How many directories to prefetch.
  size_t directories_ahead() const { return on_track_ ? window_.size() : 0; }
  void for_each_upcoming(InodeTable& inodes, Visitor visit);

  // The caller has just accessed a file in this way.
  ReadaheadWindow& use(PrefetchKind kind);
  const ReadaheadWindow& window(PrefetchKind kind) const { return file_windows_[raw(kind)]; }

 private:
  struct Level {
    Ino ino;
    std::weak_ptr<DirScan> scan;
    std::optional<Ordinal> last;  // The subdirectory that was entered last.
  };

  static std::span<const Ordinal> remaining(DirScan& scan, Order order,
                                            std::optional<Ordinal> last);
  bool was_predicted(DirScan& scan, std::optional<Ordinal> last, Ordinal entered);
  void visit_below(CachedInode& directory, DirScan& scan, std::optional<Ordinal> last,
                   Visitor visit, bool& enough);

  std::vector<Level> path_;
  ReadaheadWindow window_;
  bool on_track_ = false;
  std::array<ReadaheadWindow, kPrefetchKinds.size()> file_windows_;
  std::array<uint32_t, kPrefetchKinds.size()> directories_since_use_{};
};

}  // namespace bigdir::proxy
