#include "server/fuse/kernel_inodes.h"

#include <algorithm>

namespace bigdir::fuse {

void KernelInodes::hold(std::span<const Ino> inos) {
  const Lock lock(mutex_);
  for (const Ino ino : inos) add(ino, 1);
  if (victims_are_due()) changed_.notify_one();
}

void KernelInodes::release(Ino ino, uint64_t holds) {
  const Lock lock(mutex_);
  add(ino, -static_cast<int64_t>(holds));
}

void KernelInodes::add(Ino ino, int64_t holds) {
  const auto at = held_.try_emplace(held_.end(), ino);
  // Two for each newcomer, because some victims are in use and stay.
  if (at->second.count == 0) victims_owed_ += 2;
  at->second.count += holds;
  at->second.recent = true;
  if (at->second.count == 0) held_.erase(at);
  if (held_.size() <= cap_) victims_owed_ = 0;
}

bool KernelInodes::contains(Ino ino) const {
  const Lock lock(mutex_);
  return held_.contains(ino);
}

KernelInodes::Pages KernelInodes::pages_of(Ino ino) const {
  const Lock lock(mutex_);
  const auto at = held_.find(ino);
  if (at == held_.end()) return {};
  return {at->second.has_pages, static_cast<pid_t>(at->second.copier)};
}

void KernelInodes::note_pages(Ino ino, pid_t copier) {
  const Lock lock(mutex_);
  Holds& holds = held_[ino];
  holds.copier = !holds.has_pages || static_cast<pid_t>(holds.copier) == copier ? copier : 0;
  holds.has_pages = true;
}

void KernelInodes::note_stat(Ino ino) {
  const Lock lock(mutex_);
  if (const auto at = held_.find(ino); at != held_.end()) at->second.copier = 0;
}

std::vector<Ino> KernelInodes::list(Ino after, size_t limit) const {
  const Lock lock(mutex_);
  std::vector<Ino> inos;
  for (auto at = held_.upper_bound(after); at != held_.end() && inos.size() < limit; ++at) {
    inos.push_back(at->first);
  }
  return inos;
}

size_t KernelInodes::batch_size() const { return std::clamp<uint64_t>(cap_ / 16, 1, 1024); }

bool KernelInodes::victims_are_due() const { return victims_owed_ >= batch_size(); }

std::vector<Ino> KernelInodes::await_victims() {
  // Bounds the time under the lock, where a whole lap finds only recent inodes.
  constexpr size_t kMaxSteps = 16384;
  std::vector<Ino> victims;
  while (victims.empty()) {
    const Lock lock(mutex_);
    while (!stopped_ && !victims_are_due()) changed_.wait(mutex_);
    if (stopped_) break;
    auto at = held_.upper_bound(clock_hand_);
    for (size_t steps = std::min(kMaxSteps, held_.size());
         steps > 0 && victims.size() < batch_size(); --steps, ++at) {
      if (at == held_.end()) at = held_.begin();
      if (!at->second.recent) victims.push_back(at->first);
      at->second.recent = false;
      clock_hand_ = at->first;
    }
    victims_owed_ -= victims.size();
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
  stats["kernel.inodes"] = held_.size();
  stats["kernel.max_inodes"] = cap_;
  stats["kernel.prune_requests"] = victims_;
}

}  // namespace bigdir::fuse
