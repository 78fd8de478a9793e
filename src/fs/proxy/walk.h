#pragma once

#include <vector>

#include "fs/proxy/cache.h"

namespace bigdir::proxy {

// Follows one caller's depth-first walk, and tells which directories it will list next. Needs the
// caller's lock.
class Walk {
 public:
  // A directory to come: an entry of `parent`, and its own node if that is known.
  struct Stop {
    Node& parent;
    Scan::Entry& entry;
    Node* node;
  };
  // Returns the scan of the stop if the walk should be followed into it, and may end the tour.
  using Visitor = absl::FunctionRef<std::shared_ptr<Scan>(const Stop& stop, bool& enough)>;

  bool passes_through(Ino directory) const;
  bool is_at(Ino directory) const { return !path_.empty() && path_.back().ino == directory; }
  Ino position() const { return path_.back().ino; }

  void start(const Node& directory, const std::shared_ptr<Scan>& scan);
  // The walk must pass through the directory's parent. `too_early`: a guess at it went unused.
  void enter(const Node& directory, const std::shared_ptr<Scan>& scan, bool too_early,
             size_t max_window);

  // How many directories ahead of the caller to be.
  size_t window() const { return in_step_ ? habit_.window() : 0; }
  void tour(Tree& tree, Visitor visit);

  // The caller has just visited a file along this line.
  Habit& use(Line line);
  const Habit& habit(Line line) const { return lines_[raw(line)]; }

 private:
  struct Level {
    Ino ino;
    std::weak_ptr<Scan> scan;
    std::optional<Ordinal> last;  // The subdirectory that was entered last.
  };

  static std::span<const Ordinal> remaining(Scan& scan, Order order, std::optional<Ordinal> last);
  bool foresaw(Scan& scan, std::optional<Ordinal> last, Ordinal entered);
  void tour_below(Node& directory, Scan& scan, std::optional<Ordinal> last, Visitor visit,
                  bool& enough);

  std::vector<Level> path_;
  Habit habit_;
  bool in_step_ = false;
  std::array<Habit, kLines.size()> lines_;
  std::array<uint32_t, kLines.size()> directories_since_use_{};
};

}  // namespace bigdir::proxy
