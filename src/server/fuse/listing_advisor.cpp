#include "server/fuse/listing_advisor.h"

#include <algorithm>

namespace bigdir::fuse {
namespace {

// Enough for a small directory, since most programs list only one.
constexpr int64_t kFirstCredit = 128;
// A thread that stats everything looks up under 1% of its entries, and fewer as it goes on.
constexpr int64_t kCreditPerFile = 128;
constexpr int64_t kMaxCreditPerFile = 2048;
// Every walk looks up its subdirectories, so they earn only what their LOOKUP would have saved.
constexpr int64_t kCreditPerDirectory = 6;
constexpr uint64_t kLastFewNames = 96;
constexpr int64_t kMaxCredit = 4'000'000;

}  // namespace

ListingAdvisor::Lister& ListingAdvisor::lister(pid_t thread) {
  auto found = std::ranges::find(listers_, thread, &Lister::thread);
  if (found == listers_.end()) {
    found = std::ranges::min_element(listers_, {}, &Lister::last_use);
    *found = {.thread = thread, .credit = kFirstCredit};
  }
  found->last_use = ++uses_;
  return *found;
}

bool ListingAdvisor::has_credit(pid_t thread) {
  const Lock lock(mutex_);
  return lister(thread).credit > 0;
}

void ListingAdvisor::gave_attributes(pid_t thread, uint64_t entries) {
  const Lock lock(mutex_);
  Lister& given = lister(thread);
  given.credit -= static_cast<int64_t>(entries);
  given.spent += static_cast<int64_t>(entries);
  given_with_attributes_ += entries;
}

void ListingAdvisor::gave_names(pid_t thread, Ino dir, uint64_t entries) {
  if (entries == 0) return;
  const Lock lock(mutex_);
  Lister& given = lister(thread);
  given.bare_names = (given.dir == dir ? given.bare_names : 0) + entries;
  given.dir = dir;
  given_bare_ += entries;
}

void ListingAdvisor::looked_up(Ino dir, FileType found) {
  const Lock lock(mutex_);
  // Whichever thread asks: many programs list in one thread and stat in others.
  for (Lister& candidate : listers_) {
    if (candidate.dir != dir || candidate.bare_names == 0) continue;
    // Only a thread that has looked up all but the last few of its bare names earns the most.
    const bool thorough = --candidate.bare_names < kLastFewNames;
    const int64_t per_file =
        std::clamp(thorough ? candidate.spent / 32 : 0, kCreditPerFile, kMaxCreditPerFile);
    const int64_t earned = found == FileType::kDirectory ? kCreditPerDirectory : per_file;
    candidate.credit = std::min(candidate.credit + earned, kMaxCredit);
  }
}

void ListingAdvisor::report(Stats& stats) const {
  const Lock lock(mutex_);
  stats["listing.bare_names"] = given_bare_;
  stats["listing.names_with_attributes"] = given_with_attributes_;
}

}  // namespace bigdir::fuse
