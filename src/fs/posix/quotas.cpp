#include "fs/posix/quotas.h"

#include "fs/posix/batch.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {
namespace {

constexpr size_t kMaxRememberedDirectories = 1 << 15;

// Totals that have met damage may be below zero.
uint64_t left_of(uint64_t limit, uint64_t used) {
  return used > INT64_MAX ? limit : limit - std::min(limit, used);
}

// How much of the pages from `begin` up to `end` is not stored yet.
Result<uint64_t> bytes_in_holes(ReadTransaction& tx, const Inode& file, uint64_t begin,
                                uint64_t end) {
  uint64_t bytes = end - begin;
  for (uint64_t page = begin; page < std::min(end, file.attr.size); page += kPageBytes) {
    if (TRY(tx.seek(file, page, Seek::kData)) == page) bytes -= kPageBytes;
  }
  return bytes;
}

}  // namespace

Status Quotas::load(ReadTransaction& tx) {
  return tx.notes(all_in(NoteList::kQuota),
                  [&](NoteKey key, std::string_view note) -> Result<bool> {
                    const Ino dir = directory_of(key);
                    accounts_[dir] = {dir, TRY(decode_quota(note))};
                    return true;
                  });
}

Quota Quotas::quota_of(Ino dir) const {
  const auto found = accounts_.find(dir);
  return found == accounts_.end() ? Quota() : found->second.quota;
}

Result<Quotas::Account*> Quotas::account_for(ReadTransaction& tx, Ino dir) {
  if (const auto known = by_directory_.find(dir); known != by_directory_.end()) {
    return known->second;
  }
  if (by_directory_.size() >= kMaxRememberedDirectories) by_directory_.clear();
  const std::vector<Ino> path =
      TRY(path_upwards(tx, dir, [&](Ino ino) { return by_directory_.contains(ino); }));
  Account* account = nullptr;
  for (size_t i = path.size(); i-- > 0;) {
    const auto [known, is_new] = by_directory_.try_emplace(path[i], account);
    if (const auto own = accounts_.find(path[i]); is_new && own != accounts_.end()) {
      own->second.outer = account;
      known->second = &own->second;
    }
    account = known->second;
  }
  return account;
}

Ino Quotas::home_of(const Inode& file) const {
  if (file.attr.links > 0) return file.parent;
  const auto held = held_.find(file.ino());
  return held == held_.end() ? kNoIno : held->second.dir;
}

Status Quotas::update_usage(ReadTransaction& tx, Account& account) {
  const Result<Totals> folded = folded_totals(tx, account.dir);
  if (!folded.ok() && !folded.is(Error::kDamage)) return folded.error();
  Totals used = folded.ok() ? *folded : Totals();
  const auto count = [&](Ino dir, const Totals& part) -> Status {
    for (Account* at = TRY(account_for(tx, dir)); at != nullptr; at = at->outer) {
      if (at == &account) used += part;
    }
    return {};
  };
  for (const auto& [dir, change] : ledger_.unfolded()) TRY(count(dir, change));
  for (const auto& [file, held] : held_) TRY(count(held.dir, held.weight));
  account.used = used;
  account.epoch = epoch_;
  return {};
}

Result<Usage> Quotas::room_in(ReadTransaction& tx, Ino dir) {
  Usage room{Quota::kNoLimit, Quota::kNoLimit, Quota::kNoLimit, Quota::kNoLimit};
  if (!limits_apply_) return room;
  for (Account* at = TRY(account_for(tx, dir)); at != nullptr; at = at->outer) {
    if (at->epoch != epoch_) TRY(update_usage(tx, *at));
    const auto& [bytes, inodes] = at->quota;
    if (const uint64_t left = left_of(bytes, at->used.bytes());
        bytes != Quota::kNoLimit && left < room.free_bytes) {
      room.total_bytes = bytes;
      room.free_bytes = left;
    }
    if (const uint64_t left = left_of(inodes, at->used.inodes());
        inodes != Quota::kNoLimit && left < room.free_inodes) {
      room.inodes = inodes;
      room.free_inodes = left;
    }
  }
  return room;
}

Status Quotas::check_room(ReadTransaction& tx, Ino dir, uint64_t bytes, uint64_t inodes) {
  if (Batch::current() != nullptr) return {};
  const Usage room = TRY(room_in(tx, dir));
  return bytes > room.free_bytes || inodes > room.free_inodes ? Error(EDQUOT) : Status();
}

Status Quotas::check_write(ReadTransaction& tx, const Inode& file, uint64_t offset,
                           uint64_t length) {
  const Ino home = home_of(file);
  if (home == kNoIno) return {};
  const uint64_t room = TRY(room_in(tx, home)).free_bytes;
  const uint64_t begin = offset - offset % kPageBytes;
  const uint64_t end = length == 0 ? begin : round_up(offset + length, kPageBytes);
  if (end - begin <= room || TRY(bytes_in_holes(tx, file, begin, end)) <= room) return {};
  return Error(EDQUOT);
}

Status Quotas::check_move(ReadTransaction& tx, Ino from_dir, Ino to_dir) {
  if (Batch::current() != nullptr) return {};
  const Account* from = TRY(account_for(tx, from_dir));
  return from == TRY(account_for(tx, to_dir)) ? Status() : Error(EXDEV);
}

void Quotas::charge(Ino dir, const Totals& change) {
  const auto known = by_directory_.find(dir);
  if (known == by_directory_.end()) {
    ++epoch_;
    return;
  }
  for (Account* at = known->second; at != nullptr; at = at->outer) at->used += change;
}

void Quotas::hold(const Attr& file, Ino dir) {
  const auto known = by_directory_.find(dir);
  if (dir == kNoIno || (known != by_directory_.end() && known->second == nullptr)) return;
  // The directory may be removed while the file is open.
  const Held held{known == by_directory_.end() ? dir : known->second->dir, weight_of(file)};
  release(file.ino);
  held_[file.ino] = held;
  charge(held.dir, held.weight);
}

void Quotas::release(Ino file) {
  if (held_.empty()) return;
  if (const auto held = held_.extract(file)) charge(held.mapped().dir, -held.mapped().weight);
}

void Quotas::set(Mutator& store, Ino dir, const Quota& quota) {
  if (quota == quota_of(dir)) return;
  if (quota == Quota()) {
    accounts_.erase(dir);
    store.put_note(note_key(NoteList::kQuota, dir), {});
  } else {
    accounts_[dir] = {dir, quota};
    store.put_note(note_key(NoteList::kQuota, dir), encode_quota(quota).view());
  }
  start_over();
}

void Quotas::store_anew(Mutator& store) const {
  store.erase_notes({only(note_key(NoteList::kCounted)).end, all_in(NoteList::kQuota).end});
  for (const auto& [dir, account] : accounts_)
    store.put_note(note_key(NoteList::kQuota, dir), encode_quota(account.quota).view());
}

void Quotas::start_over() {
  by_directory_.clear();
  ++epoch_;
}

}  // namespace bigdir::posix
