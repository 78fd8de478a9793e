#include "fs/proxy/walk.h"

namespace bigdir::proxy {
namespace {

constexpr size_t kStepsThatProveAWalk = 2;
constexpr uint32_t kDirectoriesUntilLineFades = 8;

}  // namespace

bool Walk::passes_through(Ino directory) const {
  return std::any_of(path_.rbegin(), path_.rend(),
                     [&](const Level& level) { return level.ino == directory; });
}

void Walk::start(const Node& directory, const std::shared_ptr<Scan>& scan) {
  *this = {};
  path_.push_back({directory.ino(), scan});
}

void Walk::enter(const Node& directory, const std::shared_ptr<Scan>& scan, bool too_early,
                 size_t max_window) {
  const Node::Name& name = directory.names.back();
  while (path_.back().ino != name.directory->ino()) path_.pop_back();
  Level& parent = path_.back();
  const std::shared_ptr<Scan> siblings = parent.scan.lock();
  const std::optional<Ordinal> entered = siblings ? siblings->find(name.text) : std::nullopt;
  const bool foreseen = entered && foresaw(*siblings, parent.last, *entered);
  parent.last = entered;
  in_step_ = foreseen;
  if (foreseen && !too_early) {
    habit_.foreseen(kStepsThatProveAWalk, max_window);
  } else {
    habit_.surprised();
  }
  for (const Line line : kLines) {
    if (++directories_since_use_[raw(line)] > kDirectoriesUntilLineFades || !foreseen) {
      lines_[raw(line)].surprised();
    }
  }
  path_.push_back({directory.ino(), scan});
}

Habit& Walk::use(Line line) {
  directories_since_use_[raw(line)] = 0;
  return lines_[raw(line)];
}

std::span<const Ordinal> Walk::remaining(Scan& scan, Order order, std::optional<Ordinal> last) {
  const std::span<const Ordinal> all = scan.subdirectories(order);
  if (!last || *last < scan.first()) return all;
  return {std::ranges::upper_bound(
              all, *last, [&](Ordinal a, Ordinal b) { return scan.precedes(order, a, b); }),
          all.end()};
}

bool Walk::foresaw(Scan& scan, std::optional<Ordinal> last, Ordinal entered) {
  const bool guessed = std::exchange(scan[entered].guessed, false);
  const auto comes_next = [&](Order order) {
    const std::span<const Ordinal> next = remaining(scan, order, last);
    const auto live = std::ranges::find_if(next, [&](Ordinal at) { return !scan[at].gone; });
    return live != next.end() && *live == entered;
  };
  if (comes_next(habit_.order)) return true;
  const auto* order = std::ranges::find_if(kOrders, comes_next);
  if (order == kOrders.end()) return guessed;
  habit_.order = *order;
  return true;
}

void Walk::tour(Tree& tree, Visitor visit) {
  bool enough = false;
  for (auto level = path_.rbegin(); level != path_.rend() && !enough; ++level) {
    Node* const directory = tree.find(level->ino);
    const std::shared_ptr<Scan> scan = level->scan.lock();
    if (directory != nullptr && scan) tour_below(*directory, *scan, level->last, visit, enough);
  }
}

void Walk::tour_below(Node& directory, Scan& scan, std::optional<Ordinal> last, Visitor visit,
                      bool& enough) {
  for (const Ordinal ordinal : remaining(scan, habit_.order, last)) {
    Scan::Entry& entry = scan[ordinal];
    if (entry.gone || entry.type != FileType::kDirectory) continue;
    const Directory::Child* child = Tree::child(directory, entry.name);
    Node* const node = child != nullptr && child->node->directory ? child->node : nullptr;
    const std::shared_ptr<Scan> below = visit({directory, entry, node}, enough);
    if (below && !enough) tour_below(*node, *below, std::nullopt, visit, enough);
    if (enough) return;
  }
}

}  // namespace bigdir::proxy
