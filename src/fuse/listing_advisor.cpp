#include "fuse/listing_advisor.h"

#include <algorithm>

namespace bigdir::fuse {
namespace {

// A thread that stats everything thus looks up under 1% of its entries one by one.
constexpr uint64_t kCreditPerFile = 128;
// Every walk looks up its subdirectories, so they earn only what their LOOKUP would have saved.
constexpr uint64_t kCreditPerDirectory = 6;
constexpr uint64_t kMaxCredit = 4'000'000;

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

uint64_t ListingAdvisor::credit(pid_t thread) {
  const Lock lock(mutex_);
  return lister(thread).credit;
}

void ListingAdvisor::gave_attributes(pid_t thread, uint64_t entries) {
  const Lock lock(mutex_);
  uint64_t& credit = lister(thread).credit;
  credit -= std::min(credit, entries);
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
  const uint64_t earned = found == FileType::kDirectory ? kCreditPerDirectory : kCreditPerFile;
  const Lock lock(mutex_);
  // Whichever thread asks: many programs list in one thread and stat in others.
  for (Lister& candidate : listers_) {
    if (candidate.dir != dir || candidate.bare_names == 0) continue;
    --candidate.bare_names;
    candidate.credit = std::min(candidate.credit + earned, kMaxCredit);
  }
}

void ListingAdvisor::report(Stats& stats) const {
  const Lock lock(mutex_);
  stats["listing.bare_names"] = given_bare_;
  stats["listing.names_with_attributes"] = given_with_attributes_;
}

}  // namespace bigdir::fuse
