#include "server/fuse/kernel_inodes.h"

#include <algorithm>

namespace bigdir::fuse {

void KernelInodes::add_lookups(std::span<const Ino> inos) {
  const Lock lock(mutex_);
  for (const Ino ino : inos) add(ino, 1);
  if (victims_are_due()) changed_.notify_one();
}

void KernelInodes::forget(Ino ino, uint64_t lookups) {
  const Lock lock(mutex_);
  add(ino, -static_cast<int64_t>(lookups));
}

void KernelInodes::add(Ino ino, int64_t lookups) {
  const auto at = inodes_.try_emplace(inodes_.end(), ino);
  // Two for each new inode, because some victims are in use and stay.
  if (at->second.lookups == 0) victims_due_ += 2;
  at->second.lookups += lookups;
  at->second.recent = true;
  if (at->second.lookups == 0) inodes_.erase(at);
  if (inodes_.size() <= cap_) victims_due_ = 0;
}

bool KernelInodes::contains(Ino ino) const {
  const Lock lock(mutex_);
  return inodes_.contains(ino);
}

KernelInodes::Pages KernelInodes::pages_of(Ino ino) const {
  const Lock lock(mutex_);
  const auto at = inodes_.find(ino);
  if (at == inodes_.end()) return {};
  return {at->second.has_pages, static_cast<pid_t>(at->second.sole_writer)};
}

bool KernelInodes::note_pages(Ino ino, pid_t sole_writer) {
  const Lock lock(mutex_);
  Inode& inode = inodes_[ino];
  inode.sole_writer =
      !inode.has_pages || static_cast<pid_t>(inode.sole_writer) == sole_writer ? sole_writer : 0;
  const bool are_first = !inode.has_pages;
  inode.has_pages = true;
  return are_first;
}

void KernelInodes::note_stat(Ino ino) {
  const Lock lock(mutex_);
  if (const auto at = inodes_.find(ino); at != inodes_.end()) at->second.sole_writer = 0;
}

std::vector<Ino> KernelInodes::list(Ino after, size_t limit) const {
  const Lock lock(mutex_);
  std::vector<Ino> inos;
  for (auto at = inodes_.upper_bound(after); at != inodes_.end() && inos.size() < limit; ++at) {
    inos.push_back(at->first);
  }
  return inos;
}

size_t KernelInodes::batch_size() const { return std::clamp<uint64_t>(cap_ / 16, 1, 1024); }

bool KernelInodes::victims_are_due() const { return victims_due_ >= batch_size(); }

std::vector<Ino> KernelInodes::await_victims() {
  // Bounds the time under the lock, in case a sweep finds only recent inodes.
  constexpr size_t kMaxVisits = 16384;
  std::vector<Ino> victims;
  while (victims.empty()) {
    const Lock lock(mutex_);
    while (!stopped_ && !victims_are_due()) changed_.wait(mutex_);
    if (stopped_) break;
    auto at = inodes_.upper_bound(clock_hand_);
    for (size_t visits = std::min(kMaxVisits, inodes_.size());
         visits > 0 && victims.size() < batch_size(); --visits, ++at) {
      if (at == inodes_.end()) at = inodes_.begin();
      if (!at->second.recent) victims.push_back(at->first);
      at->second.recent = false;
      clock_hand_ = at->first;
    }
    victims_due_ -= victims.size();
    victims_ += victims.size();
  }
  return victims;
}

void KernelInodes::stop() {
  const Lock lock(mutex_);
  stopped_ = true;
  changed_.notify_all();
}

void KernelInodes::report(Stats& stats) const {
  const Lock lock(mutex_);
  stats["kernel.inodes"] = inodes_.size();
  stats["kernel.max_inodes"] = cap_;
  stats["kernel.prune_requests"] = victims_;
}

}  // namespace bigdir::fuse
