#include "fs/proxy/guesser.h"

namespace bigdir::proxy {
namespace {

constexpr size_t kWalksFollowed = 4;
constexpr size_t kStepsThatProveASweep = 4;
constexpr uint64_t kLongestStep = 64;
constexpr uint64_t kEntriesCheapToSort = 256;
constexpr uint32_t kAscentsWorthASort = 6;
constexpr size_t kXattrQuestionsFollowed = 12;
constexpr uint64_t kQuestionsUntilOneFades = 256;

}  // namespace

// Each limit leaves what is fetched ahead a small part of the memory, so that it is not evicted
// before its turn comes.
Guesser::Guesser(const AheadOptions& options, Cache& cache, Launch launch)
    : reads_ahead_(options.read_ahead),
      enabled_(options.read_ahead && options.stale > Duration::zero()),
      memory_bytes_(options.memory_bytes),
      max_entries_ahead_(std::min<uint64_t>(16384, memory_bytes_ / 2048)),
      max_contents_bytes_(std::min(128 * kKiB, memory_bytes_ / 128)),
      max_unused_gleanings_(std::min<uint64_t>(128 * 1024, memory_bytes_ / 3 / Tree::kNodeBytes)),
      max_directories_(8 * size_t{options.threads}),
      max_windows_{
          std::min<size_t>(32 * size_t{options.threads}, max_unused_gleanings_ / 4),
          std::min<size_t>(16 * size_t{options.threads}, memory_bytes_ / 8 / max_contents_bytes_),
          std::min<size_t>(32 * size_t{options.threads}, max_unused_gleanings_ / 4)},
      cache_(cache),
      launch_(std::move(launch)),
      walks_(kWalksFollowed) {}

void Guesser::looking_up(Node& directory, std::string_view name) {
  if (!enabled_) return;
  watch_name_order(directory, name);
  const std::shared_ptr<Scan> scan = directory.directory->latest.lock();
  const std::optional<Ordinal> ordinal = scan ? scan->find(name) : std::nullopt;
  if (!ordinal) return;
  if ((*scan)[*ordinal].type != FileType::kDirectory) unused_gleanings_ = 0;
  const Directory::Child* child = Tree::child(directory, name);
  const bool too_early = child != nullptr && child->node->guessed && !cache_.is_fresh(*child->node);
  step(Line::kAttributes, directory, *scan, *ordinal, too_early);
}

void Guesser::reading_link() { target_credit_ = kLongestStep; }

void Guesser::opening(Node& file) {
  visit(Line::kContents, file, file.body && file.body->guessed && !cache_.fresh_contents(file));
}

void Guesser::reading_xattr(Node& node, std::string_view name) {
  if (node.has_writers()) return;
  const FileType type = node.attr.type();
  std::erase_if(xattr_questions_, [&](const XattrQuestion& question) {
    return (question.type == type && question.name == name) ||
           xattrs_asked_ - question.last_asked > kQuestionsUntilOneFades;
  });
  if (xattr_questions_.size() == kXattrQuestionsFollowed)
    xattr_questions_.erase(xattr_questions_.begin());
  xattr_questions_.push_back({type, std::string(name), ++xattrs_asked_});
  visit(Line::kXattrs, node, node.xattrs && node.xattrs->guessed && !cache_.is_fresh(node));
}

std::vector<std::string> Guesser::xattrs_lacking(const Node& node) const {
  std::vector<std::string> names;
  for (const XattrQuestion& question : xattr_questions_) {
    if (question.type == node.attr.type() && !cache_.fresh_xattr(node, question.name)) {
      names.push_back(question.name);
    }
  }
  return names;
}

void Guesser::visit(Line line, Node& file, bool too_early) {
  if (!enabled_ || file.names.empty()) return;
  const Node::Name& name = file.names.back();
  const std::shared_ptr<Scan> scan = name.directory->directory->latest.lock();
  if (const std::optional<Ordinal> ordinal = scan ? scan->find(name.text) : std::nullopt) {
    step(line, *name.directory, *scan, *ordinal, too_early);
  }
}

// git and rsync look up sorted names that they have not listed here. For them one short listing
// stands in for a directory's many lookups.
void Guesser::watch_name_order(Node& directory, std::string_view name) {
  constexpr uint32_t kProof = 12;
  constexpr uint32_t kCostOfListing = 3;
  Directory& state = *directory.directory;
  ++lookups_;
  if (state.last_lookup != 0 && name != state.last_looked_up) {
    const bool ascends =
        name > state.last_looked_up && lookups_ - state.last_lookup <= kLongestStep;
    name_order_credit_ =
        ascends ? std::min<uint32_t>(name_order_credit_ + 1, kLongestStep) : name_order_credit_ / 2;
  }
  state.last_looked_up = name;
  state.last_lookup = lookups_;
  if (name_order_credit_ >= kProof && state.latest.expired() &&
      cache_.fresh_child(directory, name) == nullptr) {
    name_order_credit_ -= kCostOfListing;
    launch_({Guess::kFirstEntries, directory.ino()});
  }
}

void Guesser::step(Line line, Node& directory, Scan& scan, Ordinal ordinal, bool too_early) {
  Sweep& sweep = scan.sweeps[raw(line)];
  if (sweep.last == ordinal) return;
  // Any walk looks up its subdirectories, which says nothing of what it wants of files.
  Walk* const walk =
      scan[ordinal].type == FileType::kDirectory ? nullptr : walk_through(directory.ino());
  Habit& habit = walk != nullptr ? walk->use(line) : sweep.habit;
  const std::optional<Order> order = order_of_step(line, directory, scan, habit.order, ordinal);
  const bool turned_back = !order || (sweep.last && *sweep.last >= scan.first() &&
                                      scan.precedes(*order, ordinal, *sweep.last));
  sweep.last = ordinal;
  if (turned_back || too_early) sweep.guessed_ranks = 0;
  if (!order) return habit.surprised();
  habit.order = *order;
  if (too_early) {
    habit.surprised();
  } else {
    habit.foreseen(kStepsThatProveASweep, max_windows_[raw(line)]);
  }
  if (habit.window() > 0) stray_listings_ = 0;
  const uint64_t next = *scan.rank_of(*order, ordinal) + 1;
  guess_ranks(line, directory, scan, *order, next, next + habit.window());
}

std::optional<Order> Guesser::order_of_step(Line line, Node& directory, Scan& scan, Order likely,
                                            Ordinal ordinal) {
  Sweep& sweep = scan.sweeps[raw(line)];
  for (const Order order : kOrders) {
    const bool ascends =
        sweep.last && *sweep.last >= scan.first() && scan.precedes(order, *sweep.last, ordinal);
    sweep.ascents[raw(order)] = ascends ? sweep.ascents[raw(order)] + 1 : 0;
  }
  if (comes_next(line, directory, scan, likely, ordinal)) return likely;
  for (const Order order : kOrders) {
    if (order != likely && comes_next(line, directory, scan, order, ordinal)) return order;
  }
  return std::nullopt;
}

bool Guesser::comes_next(Line line, Node& directory, Scan& scan, Order order, Ordinal ordinal) {
  Sweep& sweep = scan.sweeps[raw(line)];
  if (!scan.rank_of(order, ordinal)) {
    // Each sort of a large directory needs twice the evidence of the one before in that order.
    if (scan.end() > kEntriesCheapToSort) {
      uint32_t& ascents = sweep.ascents[raw(order)];
      uint32_t& sorts = sweep.sorts[raw(order)];
      if (ascents < kAscentsWorthASort << std::min(sorts, 12U)) return false;
      ascents = 0;
      ++sorts;
    }
    scan.rank_around(order, ordinal);
    if (sweep.guessed_order == order) sweep.guessed_ranks = 0;
  }
  const uint64_t to = *scan.rank_of(order, ordinal);
  const std::optional<uint64_t> last = sweep.last ? scan.rank_of(order, *sweep.last) : std::nullopt;
  const uint64_t from = last && *last < to ? *last + 1 : 0;
  if (to - from > kLongestStep) return false;

  uint64_t passed_over = 0;
  for (uint64_t rank = from; rank < to; ++rank) {
    const std::optional<Ordinal> between = scan.at_rank(order, rank);
    passed_over += between && is_passed_over(line, directory, scan[*between]);
  }
  return passed_over <= (from == 0 ? 0 : 1);
}

// Entries that the caller had no need to ask about do not count.
bool Guesser::is_passed_over(Line line, const Node& directory, const Scan::Entry& entry) const {
  if (entry.gone) return false;
  if (line == Line::kAttributes) return cache_.fresh_child(directory, entry.name) == nullptr;
  return entry.type == FileType::kRegular;
}

void Guesser::guess_ranks(Line line, Node& directory, Scan& scan, Order order, uint64_t from,
                          uint64_t to) {
  Sweep& sweep = scan.sweeps[raw(line)];
  if (std::exchange(sweep.guessed_order, order) != order) sweep.guessed_ranks = 0;
  for (uint64_t rank = std::max(from, sweep.guessed_ranks); rank < to; ++rank) {
    const std::optional<Ordinal> ordinal = scan.at_rank(order, rank);
    if (!ordinal) return;
    sweep.guessed_ranks = rank + 1;
    if (const std::optional<Guess::Kind> kind = lacking(line, directory, scan[*ordinal])) {
      launch_({*kind, directory.ino(), scan[*ordinal].name});
    }
  }
}

std::optional<Guess::Kind> Guesser::lacking(Line line, const Node& directory,
                                            const Scan::Entry& entry) {
  if (entry.gone) return std::nullopt;
  const Node* node = cache_.fresh_child(directory, entry.name);
  if (line == Line::kXattrs) {
    const bool lacks = node == nullptr || !xattrs_lacking(*node).empty();
    return lacks ? std::optional(Guess::kXattrs) : std::nullopt;
  }
  const bool has_body = node != nullptr && cache_.fresh_contents(*node);
  if (line == Line::kContents) {
    const bool may_fit = (entry.type == FileType::kRegular || entry.type == kUnknownType) &&
                         (node == nullptr || node->attr.size <= max_contents_bytes_);
    return may_fit && !has_body ? std::optional(Guess::kContents) : std::nullopt;
  }
  if (entry.type == FileType::kSymlink && target_credit_ > 0 && !has_body) {
    --target_credit_;
    return Guess::kTarget;
  }
  return node == nullptr ? std::optional(Guess::kAttributes) : std::nullopt;
}

Walk* Guesser::walk_through(Ino directory) {
  const auto walk =
      std::ranges::find_if(walks_, [&](const Walk& w) { return w.passes_through(directory); });
  return walk == walks_.end() ? nullptr : &*walk;
}

void Guesser::listing(Node& directory, const std::shared_ptr<Scan>& scan, bool too_early) {
  if (!enabled_) return;
  const auto first_that_passes = [&](Ino ino) {
    return std::ranges::find_if(walks_, [&](const Walk& walk) { return walk.passes_through(ino); });
  };
  auto walk = directory.names.empty() ? walks_.end()
                                      : first_that_passes(directory.names.back().directory->ino());
  if (walk != walks_.end()) {
    walk->enter(directory, scan, too_early, max_directories_);
  } else {
    walk = first_that_passes(directory.ino());
    if (walk == walks_.end()) --walk;
    walk->start(directory, scan);
  }
  stray_listings_ = walk->window() > 0 ? 0 : stray_listings_ + 1;
  walks_.splice(walks_.begin(), walks_, walk);
  plan(*walk);
}

void Guesser::scan_grew(Node& directory, Scan& scan, Ordinal from) {
  for (Ordinal ordinal = from; reads_ahead_ && ordinal < scan.end(); ++ordinal) {
    if (scan[ordinal].type == kUnknownType) {
      launch_({Guess::kType, directory.ino(), scan[ordinal].name});
    }
  }
  if (!enabled_) return;
  if (scan.complete()) {
    typical_scan_bytes_ = (3 * typical_scan_bytes_ + scan.bytes()) / 4;
  }
  found_directory();
}

void Guesser::found_directory() {
  for (Walk& walk : walks_) plan(walk);
}

// Lists the directories to come, and starts each line's sweeps in those that have been listed.
void Guesser::plan(Walk& walk) {
  size_t directories = walk.window();
  if (directories == 0) return;
  uint64_t scan_bytes = 0;
  std::array<uint64_t, kLines.size()> files{};
  for (const Line line : kLines) files[raw(line)] = walk.habit(line).window();

  const auto start_sweeps = [&](Node& directory, Scan& scan) {
    for (const Line line : kLines) {
      const Order order = walk.habit(line).order;
      uint64_t& left = files[raw(line)];
      if (!scan.sweeps[raw(line)].last && (scan.complete() || order == Order::kListed)) {
        guess_ranks(line, directory, scan, order, 0, left);
      }
      left -= std::min(left, scan.end());
    }
  };

  Node* const here = cache_.tree.find(walk.position());
  if (const auto scan = here != nullptr ? here->directory->latest.lock() : nullptr) {
    start_sweeps(*here, *scan);
  }
  walk.tour(cache_.tree, [&](const Walk::Stop& stop, bool& enough) {
    std::shared_ptr<Scan> scan = stop.node != nullptr ? cache_.fresh_scan(*stop.node) : nullptr;
    if (scan) {
      start_sweeps(*stop.node, *scan);
    } else if (!std::exchange(stop.entry.guessed, true)) {
      launch_({Guess::kListing, stop.parent.ino(), stop.entry.name});
    }
    scan_bytes += scan && scan->complete() ? scan->bytes() : typical_scan_bytes_;
    enough = --directories == 0 || scan_bytes > memory_bytes_ / 4;
    return scan;
  });
}

uint64_t Guesser::entries_ahead(Ordinal position) const {
  constexpr uint64_t kAtFirst = 256;
  if (!reads_ahead_) return 0;
  return std::min(max_entries_ahead_, kAtFirst + 4 * std::min(position, max_entries_ahead_));
}

uint64_t Guesser::may_glean(Ordinal from) {
  // A caller who lists here and there has no use for them. One who reads on in a large directory
  // may have, and would show it only after the source's client has dropped them.
  constexpr uint64_t kStrayListingsGleaned = 4;
  if (!enabled_ || (from == 0 && stray_listings_ > kStrayListingsGleaned)) return 0;
  if (gleaning_pause_ > 0) {
    --gleaning_pause_;
    return 0;
  }
  return max_unused_gleanings_ - std::min(max_unused_gleanings_, unused_gleanings_);
}

void Guesser::gleaned(uint64_t taken, bool was_slow) {
  constexpr uint32_t kLongestPause = 1024;
  unused_gleanings_ += taken;
  last_gleaning_pause_ = was_slow ? std::min(4 * last_gleaning_pause_, kLongestPause) : 1;
  gleaning_pause_ = was_slow ? last_gleaning_pause_ : 0;
}

}  // namespace bigdir::proxy
