#pragma once

#include <functional>
#include <list>

#include "fs/proxy/walk.h"

namespace bigdir::proxy {

// Something to fetch before anybody asks for it.
struct Guess {
  enum Kind : uint8_t {
    kType,
    kAttributes,
    kTarget,  // And attributes.
    kContents,
    kXattrs,
    kListing,
    kFirstEntries,
  };

  Kind kind;
  Ino directory;
  std::string name;  // For kFirstEntries, empty: they are those of `directory`.
  uint64_t tick = 0;
};

// Watches what callers do and decides what to fetch ahead of them. It fetches nothing itself. Needs
// the caller's lock.
class Guesser {
 public:
  using Launch = std::function<void(Guess)>;

  Guesser(const AheadOptions& options, Cache& cache, Launch launch);

  // What callers are about to do.
  void looking_up(Node& directory, std::string_view name);
  void reading_link();
  void opening(Node& file);
  void reading_xattr(Node& node, std::string_view name);
  void listing(Node& directory, const std::shared_ptr<Scan>& scan, bool too_early);

  void scan_grew(Node& directory, Scan& scan, Ordinal from);
  void found_directory();

  // What callers have lately been asking of such a file, and the cache does not know of this one.
  std::vector<std::string> xattrs_lacking(const Node& node) const;

  // How many entries to have ready for a reader that has taken `position` of them.
  uint64_t entries_ahead(Ordinal position) const;
  uint64_t max_entries_ahead() const { return max_entries_ahead_; }
  uint64_t max_contents_bytes() const { return max_contents_bytes_; }

  // NFS, GlusterFS and SMB send attributes along with a listing, and their clients keep them for a
  // moment. Gleaning takes them while that costs no round trip. This is how many it may take now,
  // of the entries that begin at `from`.
  uint64_t may_glean(Ordinal from);
  void gleaned(uint64_t taken, bool was_slow);

 private:
  struct XattrQuestion {
    FileType type;
    std::string name;
    uint64_t last_asked;  // Its number among all such questions.
  };

  void visit(Line line, Node& file, bool too_early);
  bool is_passed_over(Line line, const Node& directory, const Scan::Entry& entry) const;
  void step(Line line, Node& directory, Scan& scan, Ordinal ordinal, bool too_early);
  std::optional<Order> order_of_step(Line line, Node& directory, Scan& scan, Order likely,
                                     Ordinal ordinal);
  bool comes_next(Line line, Node& directory, Scan& scan, Order order, Ordinal ordinal);
  void guess_ranks(Line line, Node& directory, Scan& scan, Order order, uint64_t from, uint64_t to);
  std::optional<Guess::Kind> lacking(Line line, const Node& directory, const Scan::Entry& entry);
  void watch_name_order(Node& directory, std::string_view name);
  void plan(Walk& walk);
  Walk* walk_through(Ino directory);

  const bool reads_ahead_;
  const bool enabled_;  // Nothing else is of use if it cannot be kept.
  const uint64_t memory_bytes_;
  const uint64_t max_entries_ahead_;
  const uint64_t max_contents_bytes_;
  const uint64_t max_unused_gleanings_;
  const size_t max_directories_;
  const std::array<size_t, kLines.size()> max_windows_;
  Cache& cache_;
  const Launch launch_;

  std::list<Walk> walks_;                       // The one that moved last comes first.
  std::vector<XattrQuestion> xattr_questions_;  // The latest comes last.
  uint64_t xattrs_asked_ = 0;
  uint64_t typical_scan_bytes_ = 0;
  uint64_t lookups_ = 0;
  uint32_t name_order_credit_ = 0;
  uint32_t target_credit_ = 0;
  uint64_t unused_gleanings_ = 0;
  uint64_t stray_listings_ = 0;  // Since a caller last kept to a sweep or a walk.
  uint32_t gleaning_pause_ = 0;
  uint32_t last_gleaning_pause_ = 1;
};

}  // namespace bigdir::proxy
