#include "fs/proxy/predictor.h"

namespace bigdir::proxy {
namespace {

// In a directory with no more unused entries than this, any of them is near any other.
constexpr uint64_t kSmallDirectory = 64;
constexpr uint64_t kMaxEntriesToWrap = 256;
// Sorting this many entries takes about as long as a slow round trip.
constexpr uint64_t kEntriesSortedPerMiss = 16384;
constexpr uint64_t kMaxEntriesSorted = 2'000'000;
constexpr uint32_t kUsesPerSweep = 8;

constexpr uint32_t kGoodEvidence = Payoff::kConvincing / 2;

}  // namespace

// One search for neighbours, which fills the plan.
class Predictor::Sweep {
 public:
  explicit Sweep(Predictor& predictor) : p_(predictor) {}

  void run() {
    CachedInode* at = p_.cache_.inodes.find(p_.position_);
    for (bool is_start = true; at != nullptr && !is_done(); is_start = false) {
      const std::shared_ptr<DirScan> scan = at->dir_state->latest_scan.lock();
      if (!scan || (!is_start && !scan->visited)) return;
      visit(*at, scan, is_start && p_.use_ == Use::kListing);
      at = p_.is_thorough() && !at->names.empty() ? at->names.back().parent : nullptr;
    }
  }

  bool has_filled_plan() const { return p_.plan_.size() >= kPlanSize; }

 private:
  static constexpr size_t kPlanSize = 32;
  static constexpr size_t kMaxSteps = 8192;
  static constexpr size_t kMaxDepth = 64;
  static constexpr size_t kSiblingsBeforeChildren = 32;
  static constexpr uint64_t kEntriesPerListing = 64;

  // A group's entries, from where the callers are. A small one continues at its beginning.
  struct Round {
    Ordinal operator[](size_t step) const { return sequence[(start + step) % sequence.size()]; }
    bool has_wrapped(size_t step) const { return start + step >= sequence.size(); }

    DirScan::Sequence sequence;
    size_t start;
    size_t steps;
  };

  bool is_done() const {
    return has_filled_plan() || distance_ >= p_.reach_ || steps_ >= kMaxSteps;
  }

  Round round_of(DirScan& scan, Group group, bool includes_last) const {
    Order order = p_.orders_[raw(group)];
    if (scan.size(group) > kEntriesSortedPerMiss && !scan.is_sorted(group, order.key)) order = {};
    const DirScan::Sequence sequence = scan.sequence(group, order);
    const std::optional<Ordinal> last = p_.trail_of(scan).last[raw(group)];
    const std::optional<size_t> rank = last ? sequence.rank_of(*last) : std::nullopt;
    const size_t start = rank ? *rank + (includes_last ? 0 : 1) : 0;
    const bool wraps = scan.fully_cached() && sequence.size() <= kMaxEntriesToWrap;
    return {sequence, start, sequence.size() - (wraps ? 0 : start)};
  }

  void visit(CachedInode& directory, const std::shared_ptr<DirScan>& scan, bool enters_last) {
    const Round own = round_of(*scan, p_.group_, false);
    const Round below = round_of(*scan, Group::kDirectories, enters_last);
    const size_t run = p_.use_ == Use::kListing ? kSiblingsBeforeChildren : kMaxSteps;
    for (size_t from = 0; from < std::max(own.steps, below.steps) && !is_done(); from += run) {
      for (size_t step = from; step < std::min(from + run, own.steps) && !is_done(); ++step) {
        consider(directory, scan, own[step]);
      }
      if (!p_.is_thorough()) return;
      for (size_t step = from; step < std::min(from + run, below.steps) && !is_done(); ++step) {
        descend(directory, (*scan)[below[step]], below.has_wrapped(step));
      }
    }
  }

  void consider(CachedInode& directory, const std::shared_ptr<DirScan>& scan, Ordinal ordinal) {
    ++steps_;
    DirScan::Entry& entry = (*scan)[ordinal];
    if ((entry.used & p_.bit_) != 0 || !p_.is_candidate(entry)) return;
    if (p_.use_ != Use::kListing && scan->has_attributes_soon()) return;
    const bool is_near = distance_ < p_.near_;
    const bool guessed = p_.has_guessed(entry);
    const Need need = guessed && !is_near ? Need::kNothing : p_.assess_(directory, entry);
    if (need == Need::kUnlikely) return;
    distance_ += 1 + (p_.use_ == Use::kListing ? p_.typical_entries_ / kEntriesPerListing : 0);
    if (need == Need::kNothing) {
      entry.guessed |= p_.bit_;
    } else if (need == Need::kMissing ? !guessed : is_near && (need == Need::kLapsed || !guessed)) {
      p_.plan_.push_back({directory.ino(), scan, ordinal});
    }
  }

  void descend(const CachedInode& directory, const DirScan::Entry& entry, bool is_behind) {
    ++steps_;
    const DirState::Dentry* child = InodeTable::child(directory, entry.name);
    if (entry.removed || child == nullptr || !child->inode->dir_state) return;
    const std::shared_ptr<DirScan> scan = child->inode->dir_state->latest_scan.lock();
    if (!scan || depth_ == kMaxDepth || (is_behind && p_.trail_of(*scan).entered)) return;
    ++depth_;
    visit(*child->inode, scan, false);
    --depth_;
  }

  Predictor& p_;
  size_t distance_ = 0;
  size_t steps_ = 0;
  size_t depth_ = 0;
};

Predictor::Predictor(Use use, size_t reach, size_t near, Cache& cache, Assess assess)
    : use_(use),
      bit_(1U << raw(use)),
      group_(use == Use::kListing ? Group::kDirectories : Group::kAll),
      reach_(reach),
      near_(near),
      cache_(cache),
      assess_(std::move(assess)),
      payoff_(reach) {}

bool Predictor::is_candidate(const DirScan::Entry& entry) const {
  if (entry.removed) return false;
  if (use_ == Use::kListing) return entry.type == FileType::kDirectory;
  if (use_ == Use::kContents) return entry.type == FileType::kRegular;
  return use_ != Use::kTarget || entry.type == FileType::kSymlink;
}

// Subdirectories count only for listings, since every walk looks them up.
uint64_t Predictor::candidates(const DirScan& scan) const {
  if (use_ == Use::kListing) return scan.size(Group::kDirectories);
  if (use_ == Use::kTarget) return scan.links();
  const uint64_t files = scan.size(Group::kAll) - scan.size(Group::kDirectories);
  return files - (use_ == Use::kContents ? std::min(files, scan.links()) : 0);
}

bool Predictor::is_large(const DirScan& scan) const {
  const bool takes_all = use_ == Use::kAttributes || use_ == Use::kXattrs;
  const uint64_t used = use_ == Use::kListing ? 0 : scan.trails[raw(use_)].used;
  return (takes_all ? scan.size(Group::kAll) : candidates(scan)) > kSmallDirectory + 2 * used;
}

bool Predictor::is_recent(Ino directory) const {
  return std::ranges::find(recent_, directory, &Place::directory) != recent_.end();
}

Trail& Predictor::trail_of(DirScan& scan) const {
  Trail& trail = scan.trails[raw(use_)];
  if (trail.pass == pass_) return trail;
  for (Ordinal ordinal = scan.first(); ordinal < scan.end(); ++ordinal) {
    scan[ordinal].used &= ~bit_;
    scan[ordinal].guessed &= ~bit_;
  }
  return trail = {.pass = pass_};
}

void Predictor::record(CachedInode& directory, std::string_view name, bool missed,
                       uint32_t evidence) {
  const std::shared_ptr<DirScan> scan = directory.dir_state->latest_scan.lock();
  const std::optional<Ordinal> ordinal = scan ? scan->find(name) : std::nullopt;
  bool moves = true;
  if (ordinal) {
    if (const Trail& trail = trail_of(*scan); ((*scan)[*ordinal].used & bit_) != 0) {
      if (!missed || 2 * uint64_t{trail.used} < candidates(*scan)) return;
      ++pass_;
    }
    trail_of(*scan).misses += missed;
    evidence = std::max(evidence, weigh(directory, *scan, *ordinal));
    // A jump within a huge directory says nothing about the entries around it.
    moves = (evidence > 0 && had_evidence_) || scan->size(group_) <= kMaxEntriesToWrap ||
            !trail_of(*scan).touched;
    mark_used(directory, *scan, *ordinal);
  } else if (use_ != Use::kListing && is_recent(directory.ino())) {
    if (name == last_unlisted_name_) return;
    evidence = kGoodEvidence;
  }
  if (!ordinal) last_unlisted_name_ = name;
  if (const auto* child = use_ == Use::kListing ? InodeTable::child(directory, name) : nullptr) {
    last_listed_ = child->inode->ino();
  }
  std::shift_right(recent_.begin(), recent_.end(), 1);
  recent_.front() = {directory.ino(), ordinal};

  had_evidence_ = evidence > 0;
  const bool paid = payoff_.pays();
  payoff_.record(evidence, cache_.now());
  position_ = moves ? directory.ino() : kNoIno;
  if (missed || !paid) plan_.clear();
  may_find_more_ |=
      missed || !paid || ++uses_since_sweep_ >= std::min<size_t>(kUsesPerSweep, near_ / 4);
}

uint32_t Predictor::weigh(const CachedInode& directory, DirScan& scan, Ordinal ordinal) {
  const Step step = follow(directory.ino(), scan, group_, ordinal);
  // The root is no entry of anything, so its own listing was not recorded.
  const bool follows_root = directory.ino() == kRootIno && scan.visited && !trail_of(scan).touched;
  if (use_ == Use::kListing && (directory.ino() == last_listed_ || follows_root)) {
    if (step != Step::kAstray) return Payoff::kConvincing;
    if (!is_large(scan)) return kGoodEvidence;
  }
  if (has_guessed(scan[ordinal])) return kGoodEvidence;
  if (!is_recent(directory.ino())) {
    const bool finished_the_last = use_ != Use::kListing && touched_ > 0 && used_ >= touched_;
    return finished_the_last && scan.visited ? kGoodEvidence : 0;
  }
  if (is_large(scan)) return step != Step::kAstray ? kGoodEvidence - 1 : 0;
  const bool is_same = recent_.front().directory == directory.ino();
  if (use_ != Use::kListing) return is_same ? kGoodEvidence : kGoodEvidence - 1;
  if (step == Step::kInOrder) return kGoodEvidence;
  // A tree has few parents, so that random listings often share one.
  return is_same ? 1 : 0;
}

// Learns the callers' order from their step to this entry.
Predictor::Step Predictor::follow(Ino directory, DirScan& scan, Group group, Ordinal ordinal) {
  Order& known = orders_[raw(group)];
  if (comes_next(directory, scan, group, known, ordinal)) return Step::kInOrder;
  for (const SortKey key : kSortKeys) {
    for (const Order order : {Order{key, false}, Order{key, true}}) {
      if (order == known || !comes_next(directory, scan, group, order, ordinal)) continue;
      known = order;
      return Step::kInOtherOrder;
    }
  }
  return Step::kAstray;
}

bool Predictor::comes_next(Ino directory, DirScan& scan, Group group, Order order,
                           Ordinal ordinal) {
  // The more entries there are, the more threads can be told from chance.
  constexpr uint64_t kEntriesPerThread = 256;
  const Trail& trail = trail_of(scan);
  const uint64_t sortable =
      std::min(kEntriesSortedPerMiss * (1 + uint64_t{trail.misses}), kMaxEntriesSorted);
  if (scan.size(group) > sortable && !scan.is_sorted(group, order.key)) return false;

  const DirScan::Sequence sequence = scan.sequence(group, order);
  const std::optional<size_t> rank = sequence.rank_of(ordinal);
  if (!rank) return false;
  const auto threads = std::span(recent_).first(
      group == group_ ? std::min(recent_.size(), sequence.size() / kEntriesPerThread) : 0);
  for (size_t back = 1; back <= kSmallDirectory; ++back) {
    if (back > *rank) return true;
    const Ordinal before = sequence[*rank - back];
    const auto is_here = [&](const Place& place) {
      return place.directory == directory && place.ordinal == before;
    };
    if (before == trail.last[raw(group)] || std::ranges::any_of(threads, is_here)) return true;
    // What callers have no use for, or no need to ask about, they have not skipped.
    const DirScan::Entry& entry = scan[before];
    const bool is_optional = group == Group::kAll && entry.type == FileType::kDirectory;
    if (group != group_ ? !entry.removed : is_candidate(entry) && !is_optional) return false;
  }
  return false;
}

void Predictor::mark_used(CachedInode& directory, DirScan& scan, Ordinal ordinal) {
  constexpr uint64_t kRemembered = 512;
  Trail& trail = trail_of(scan);
  if (!std::exchange(trail.touched, true)) {
    if (touched_ > kRemembered) {
      touched_ /= 2;
      used_ /= 2;
    }
    touched_ += candidates(scan);
  }
  DirScan::Entry& entry = scan[ordinal];
  entry.used |= bit_;
  trail.last[raw(group_)] = ordinal;
  if (use_ == Use::kListing || entry.type != FileType::kDirectory) {
    ++trail.used;
    used_ = std::min(used_ + 1, touched_);
  }

  // The directories above learn where the walk has got to.
  if (std::exchange(trail.entered, true)) return;
  for (CachedInode* at = &directory; !at->names.empty(); at = at->names.back().parent) {
    const CachedInode::Name& name = at->names.back();
    const std::shared_ptr<DirScan> above = name.parent->dir_state->latest_scan.lock();
    const std::optional<Ordinal> entered = above ? above->find(name.text) : std::nullopt;
    if (!entered) return;
    Trail& outer = trail_of(*above);
    std::optional<Ordinal>& last = outer.last[raw(Group::kDirectories)];
    if (last != entered) follow(name.parent->ino(), *above, Group::kDirectories, *entered);
    last = entered;
    if (std::exchange(outer.entered, true)) return;
  }
}

void Predictor::on_scan_grew(const DirScan& scan) {
  if (scan.complete()) typical_entries_ = (3 * typical_entries_ + scan.size(Group::kAll)) / 4;
  may_find_more_ = true;
}

std::optional<Predictor::Guess> Predictor::next() {
  while (payoff_.credit() > 0) {
    if (plan_.empty()) {
      if (!may_find_more_) return std::nullopt;
      Sweep sweep(*this);
      sweep.run();
      may_find_more_ = sweep.has_filled_plan();
      uses_since_sweep_ = 0;
      continue;
    }
    const Planned planned = std::move(plan_.front());
    plan_.pop_front();
    const std::shared_ptr<DirScan> scan = planned.scan.lock();
    if (!scan || planned.ordinal < scan->first()) continue;
    DirScan::Entry& entry = (*scan)[planned.ordinal];
    if ((entry.used & bit_) != 0) continue;
    entry.guessed |= bit_;
    payoff_.spend();
    return Guess{planned.directory, entry.name};
  }
  return std::nullopt;
}

}  // namespace bigdir::proxy
