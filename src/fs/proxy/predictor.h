#pragma once

#include <deque>

#include "fs/proxy/cache.h"
#include "fs/proxy/payoff.h"

namespace bigdir::proxy {

// Guesses which entries callers will put to one Use next: the unused neighbours of the last one,
// nearest first. Those are the rest of its directory, then what lies below that, then the same for
// each directory above. The callers' order only decides what counts as nearest, so a walk in no
// known order is served too. Guarded by ProxyState::mutex.
class Predictor {
 public:
  // What the cache holds for an entry.
  enum class Need : uint8_t {
    kNothing,
    kUnlikely,  // Not like the entries that callers have used so far.
    kMissing,
    kOld,     // A cheap request renews it, but not for long.
    kLapsed,  // A guess that expired unused.
  };
  using Assess = std::function<Need(const CachedInode& directory, const DirScan::Entry& entry)>;

  struct Guess {
    Ino directory;
    std::string name;
  };

  // `reach` is how many unused entries count as neighbours. Only the `near` first are renewed.
  Predictor(Use use, size_t reach, size_t near, Cache& cache, Assess assess);

  // A caller uses an entry, and must wait for the source if it `missed`. `evidence` is the least
  // that this counts for with the Payoff.
  void record(CachedInode& directory, std::string_view name, bool missed, uint32_t evidence = 0);
  bool has_guessed(const DirScan::Entry& entry) const { return (entry.guessed & bit_) != 0; }
  bool pays() const { return payoff_.pays(); }

  // There may be new neighbours.
  void look_again() { may_find_more_ = true; }
  void on_scan_grew(const DirScan& scan);
  std::optional<Guess> next();

 private:
  struct Place {
    Ino directory = kNoIno;
    std::optional<Ordinal> ordinal;
  };
  struct Planned {
    Ino directory;
    std::weak_ptr<DirScan> scan;
    Ordinal ordinal;
  };
  enum class Step : uint8_t { kAstray, kInOtherOrder, kInOrder };
  class Sweep;

  bool is_candidate(const DirScan::Entry& entry) const;
  uint64_t candidates(const DirScan& scan) const;
  bool is_large(const DirScan& scan) const;
  bool is_recent(Ino directory) const;
  // Whether callers use all of a directory, so that they will want the next one too.
  bool is_thorough() const { return use_ == Use::kListing || 4 * used_ >= 3 * touched_; }
  Trail& trail_of(DirScan& scan) const;

  uint32_t weigh(const CachedInode& directory, DirScan& scan, Ordinal ordinal);
  Step follow(Ino directory, DirScan& scan, Group group, Ordinal ordinal);
  bool comes_next(Ino directory, DirScan& scan, Group group, Order order, Ordinal ordinal);
  void mark_used(CachedInode& directory, DirScan& scan, Ordinal ordinal);

  const Use use_;
  const uint8_t bit_;
  const Group group_;
  const size_t reach_;
  const size_t near_;
  Cache& cache_;
  const Assess assess_;

  Payoff payoff_;
  std::array<Order, kGroups> orders_;
  std::array<Place, 16> recent_;  // The latest first. Enough for several threads.
  bool had_evidence_ = false;
  Ino last_listed_ = kNoIno;
  std::string last_unlisted_name_;
  uint64_t touched_ = 0;  // The candidates in the directories that were used lately.
  uint64_t used_ = 0;     // Of those.
  uint32_t pass_ = 0;     // Rises when callers start over.
  uint64_t typical_entries_ = 0;

  Ino position_ = kNoIno;
  std::deque<Planned> plan_;
  bool may_find_more_ = false;
  uint32_t uses_since_sweep_ = 0;
};

}  // namespace bigdir::proxy
