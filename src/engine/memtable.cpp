#include "engine/memtable.h"

namespace bigdir {

void Memtable::apply(const LogRecord& record, Logged logged) {
  if (record.has_value()) return put(record, logged);
  if (logged == Logged::kYes) add_to_log(record);
  if (record.op == LogRecord::Op::kErase) {
    changes_.erase(record.key);
  } else {
    changes_.erase(KeyRange{record.key, record.end});
  }
}

void Memtable::put(const LogRecord& record, Logged logged) {
  const size_t size = record.value.size();
  CHECK(size <= kMaxValueBytes);
  const auto [change, is_first] = changes_.emplace(record.key);
  const uint32_t epoch = logged == Logged::kYes ? epoch_ : 0;
  // A commit is atomic, so its log needs only the last value of a key.
  const bool reusable = !is_first && change->state == KeyChange::State::kValue &&
                        change->epoch == epoch && change->size == size;
  if (!reusable)
    change->data = logged == Logged::kYes ? add_to_log(record) : unlogged_.allocate(size);
  copy_bytes(record.value, change->data);
  change->size = size;
  change->state = KeyChange::State::kValue;
  change->epoch = epoch;
  if (is_first) change->is_new = record.op == LogRecord::Op::kInsert;
}

char* Memtable::add_to_log(const LogRecord& record) {
  const auto header = record.header();
  return copy_bytes(header.view(), log_.allocate(header.size() + record.value.size()));
}

std::vector<std::string_view> Memtable::take_log() {
  ++epoch_;
  return log_.contents(std::exchange(taken_log_bytes_, log_.bytes()));
}

void Memtable::set_dirty_page(Key key, std::span<char> page, Spacing spacing) {
  *changes_.emplace(key, spacing).first = {page.data(), static_cast<uint16_t>(page.size()),
                                           KeyChange::State::kDirtyPage};
}

void Memtable::set_stored_page(Key key, const char* page, const Pointer& pointer) {
  KeyChange* change = changes_.find(key);
  if (change == nullptr || change->state != KeyChange::State::kDirtyPage || change->data != page)
    return;
  const auto value = encoded(pointer);
  *change = {unlogged_.allocate(value.size()), static_cast<uint16_t>(value.size()),
             KeyChange::State::kValue};
  value.view().copy(change->data, value.size());
}

}  // namespace bigdir
