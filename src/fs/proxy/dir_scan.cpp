#include "fs/proxy/dir_scan.h"

#include <numeric>

#include "base/hash.h"
#include "fs/proxy/name_folding.h"

namespace bigdir::proxy {
namespace {

// find, du and rm sort this many entries at a time. Others sort them all.
constexpr uint64_t kSortedByIno = 100'000;

constexpr int64_t kSpellingBytes = 24;

int64_t bytes_of(const DirScan::Entry& entry) {
  constexpr uint64_t kIndexAndHeapBytes = 32;
  return static_cast<int64_t>(sizeof entry + entry.name.size() + kIndexAndHeapBytes);
}

}  // namespace

DirScan::DirScan(std::atomic<uint64_t>& total_bytes)
    : total_bytes_(total_bytes), index_(0, ByName{this}, ByName{this}) {
  constexpr uint64_t kEmptyDequeBytes = 600;
  charge(sizeof(DirScan) + kEmptyDequeBytes);
}

DirScan::~DirScan() { total_bytes_ -= bytes_; }

void DirScan::charge(int64_t bytes) {
  bytes_ += bytes;
  total_bytes_ += bytes;
}

std::optional<Ordinal> DirScan::find(std::string_view name) const {
  const auto found = index_.find(name);
  if (found == index_.end() || (*this)[*found].removed) return std::nullopt;
  return *found;
}

bool DirScan::has_other_spelling(std::string_view name) const {
  const std::string key = folded(name);
  const auto counted = unfolded_.find(checksum(key));
  const uint32_t unfolded = counted == unfolded_.end() ? 0 : counted->second;
  if (key == name) return unfolded > 0;
  return unfolded > (find(name) ? 1U : 0U) || find(key);
}

void DirScan::count_spelling(std::string_view name, int change) {
  if (first_ > 0) return;
  const std::string key = folded(name);
  if (key == name) return;
  const auto [counted, is_new] = unfolded_.try_emplace(checksum(key));
  if (is_new) charge(kSpellingBytes);
  counted->second += change;
}

void DirScan::note_unlisted_change(std::string_view name) {
  if (first_ > 0) return;
  ambiguous_ |= has_other_spelling(name) || may_be_short_name(name) || may_be_stripped(name);
  if (!complete_) changed_before_listed_.insert(checksum(folded(name)));
}

bool DirScan::mostly_removed() const {
  constexpr uint64_t kHarmless = 4096;
  return removed_ > kHarmless + end() / 2;
}

void DirScan::append(Entry entry) {
  charge(bytes_of(entry));
  if (!entry.removed) count_spelling(entry.name, 1);
  const FileType type = std::exchange(entry.type, kUnknownType);
  entries_.push_back(std::move(entry));
  index_.insert(end() - 1);
  set_type(end() - 1, type);
}

void DirScan::set_type(Ordinal ordinal, FileType type) {
  if (type == FileType::kDirectory && (*this)[ordinal].type != type) {
    const auto at = std::ranges::lower_bound(subdirectories_, ordinal);
    if (at == subdirectories_.end() || *at != ordinal) subdirectories_.insert(at, ordinal);
  }
  links_ += type == FileType::kSymlink && (*this)[ordinal].type != type;
  (*this)[ordinal].type = type;
}

void DirScan::extend(std::vector<SourceEntry> batch) {
  complete_ = batch.empty();
  for (SourceEntry& entry : batch) {
    // This mount's change to a name is newer than the source's listing.
    if (const auto known = index_.find(std::string_view(entry.name)); known != index_.end()) {
      (*this)[*known].may_be_listed = false;
    } else if (!trimmed_before_listed_.contains(checksum(entry.name))) {
      ambiguous_ |= !changed_before_listed_.empty() &&
                    changed_before_listed_.contains(checksum(folded(entry.name)));
      append({.name = std::move(entry.name), .ino = entry.ino, .type = entry.type});
    }
  }
  if (!complete_) return;
  changed_before_listed_ = {};
  for (const Group group : {Group::kAll, Group::kDirectories}) {
    for (std::vector<Ordinal>& sorted : sorted_[raw(group)]) {
      if (sorted.size() < size(group)) unsort(sorted);
    }
  }
}

void DirScan::put(std::string_view name, Ino ino, FileType type, bool existed) {
  if (const std::optional<Ordinal> known = find(name)) {
    (*this)[*known].ino = ino;
    // The source may have listed a new name before its creation was recorded here.
    if (!existed) (*this)[*known].added_at = ++additions_;
    set_type(*known, type);
    return;
  }
  // It may have been listed and trimmed already, and must not be listed twice.
  if (existed && first_ > 0) return;
  note_unlisted_change(name);
  const bool seen_before = index_.erase(name) != 0;
  const bool yet_to_come = existed && !complete_ && !seen_before;
  append({.name = std::string(name),
          .ino = ino,
          .added_at = yet_to_come ? 0 : ++additions_,
          .type = type,
          .may_be_listed = !complete_});
}

void DirScan::remove(std::string_view name) {
  if (const std::optional<Ordinal> known = find(name)) {
    (*this)[*known].removed = true;
    ++removed_;
    return count_spelling(name, -1);
  }
  note_unlisted_change(name);
  if (!complete_ && !index_.contains(name)) {
    append({.name = std::string(name), .removed = true});
    ++removed_;
  }
}

void DirScan::trim(Ordinal limit, uint64_t bytes) {
  const Ordinal old_first = first_;
  for (limit = std::min(limit, end()); first_ < limit && bytes_ > bytes; ++first_) {
    const Entry& entry = entries_.front();
    if (const auto found = index_.find(first_); found != index_.end() && *found == first_) {
      index_.erase(found);
    }
    if (entry.may_be_listed && !entry.removed &&
        trimmed_before_listed_.insert(checksum(entry.name)).second) {
      charge(2 * sizeof(uint64_t));
    }
    charge(-bytes_of(entry));
    entries_.pop_front();
  }
  if (first_ == old_first) return;
  charge(-kSpellingBytes * std::ssize(std::exchange(unfolded_, {})));
  changed_before_listed_ = {};
  const auto is_trimmed = [&](Ordinal ordinal) { return ordinal < first_; };
  std::erase_if(subdirectories_, is_trimmed);
  for (auto& by_key : sorted_) {
    for (std::vector<Ordinal>& sorted : by_key) {
      charge(-static_cast<int64_t>(sizeof(Ordinal) * std::erase_if(sorted, is_trimmed)));
    }
  }
}

bool DirScan::precedes(SortKey key, Ordinal a, Ordinal b) const {
  if (key == SortKey::kName) return std::tie((*this)[a].name, a) < std::tie((*this)[b].name, b);
  if (key == SortKey::kListed || a / kSortedByIno != b / kSortedByIno) return a < b;
  return std::pair((*this)[a].ino, a) < std::pair((*this)[b].ino, b);
}

uint64_t DirScan::size(Group group) const {
  return group == Group::kAll ? entries_.size() : subdirectories_.size();
}

void DirScan::unsort(std::vector<Ordinal>& sorted) {
  charge(-static_cast<int64_t>(sizeof(Ordinal) * std::exchange(sorted, {}).size()));
}

// Sorting after every few additions would cost more than prefetching gains.
bool DirScan::is_sorted(Group group, SortKey key) const {
  if (key == SortKey::kListed) return true;
  const size_t sorted = sorted_[raw(group)][key == SortKey::kName].size();
  return size(group) <= sorted + sorted / 16;
}

DirScan::Sequence DirScan::sequence(Group group, Order order) {
  if (order.key == SortKey::kListed) {
    return {*this, group == Group::kAll ? nullptr : &subdirectories_, order};
  }
  std::vector<Ordinal>& sorted = sorted_[raw(group)][order.key == SortKey::kName];
  if (!is_sorted(group, order.key)) {
    unsort(sorted);
    if (group == Group::kAll) {
      sorted.resize(entries_.size());
      std::iota(sorted.begin(), sorted.end(), first_);
    } else {
      sorted = subdirectories_;
    }
    charge(static_cast<int64_t>(sizeof(Ordinal) * sorted.size()));
    std::ranges::sort(sorted, [&](Ordinal a, Ordinal b) { return precedes(order.key, a, b); });
  }
  return {*this, &sorted, order};
}

std::optional<size_t> DirScan::Sequence::rank_of(Ordinal ordinal) const {
  if (ordinal < scan_->first_) return std::nullopt;
  if (sorted_ == nullptr) return turned(ordinal - scan_->first_);
  const auto at = std::ranges::lower_bound(
      *sorted_, ordinal, [&](Ordinal a, Ordinal b) { return scan_->precedes(order_.key, a, b); });
  if (at == sorted_->end() || *at != ordinal) return std::nullopt;
  return turned(at - sorted_->begin());
}

}  // namespace bigdir::proxy
