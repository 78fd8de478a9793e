#pragma once

#include "engine/arena.h"
#include "engine/btree/change_set.h"
#include "engine/btree/node.h"

namespace bigdir {

// One change, as the log holds it.
struct LogRecord {
  enum class Op : uint8_t { kPut = 1, kInsert = 2, kErase = 3, kEraseRange = 4 };

  Op op{};
  Key key;
  std::string_view value;  // Of kPut and kInsert.
  Key end;                 // Of kEraseRange.

  bool has_value() const { return op == Op::kPut || op == Op::kInsert; }

  // The stored form, which the value follows.
  Encoder<1 + 2 * kMaxKeyBytes> header() const {
    Encoder<1 + 2 * kMaxKeyBytes> out;
    out.byte(raw(op));
    encode(out, key);
    if (has_value()) out.number(value.size());
    if (op == Op::kEraseRange) encode(out, end);
    return out;
  }
};

inline LogRecord decode_log_record(Decoder& in) {
  LogRecord record;
  record.op = static_cast<LogRecord::Op>(in.byte());
  record.key = decode_key(in);
  if (record.has_value()) {
    record.value = in.bytes(in.number());
  } else if (record.op == LogRecord::Op::kEraseRange) {
    record.end = decode_key(in);
  } else if (record.op != LogRecord::Op::kErase) {
    in.fail();
  }
  if (record.value.size() > kMaxValueBytes || record.key == kEndKey) in.fail();
  return record;
}

// A change that is not logged becomes durable with the next checkpoint, or is lost in a crash.
enum class Logged : bool { kNo, kYes };

// The changes since a checkpoint, with their log. A logged value is kept once, inside its record.
class Memtable {
 public:
  explicit Memtable(ChunkPool& pool)
      : map_nodes_(pool), changes_(&map_nodes_), log_(pool), unlogged_(pool) {}

  const ChangeSet& changes() const { return changes_; }
  uint64_t memory_bytes() const { return value_bytes() + changes_.memory_bytes(); }
  uint64_t value_bytes() const { return log_.bytes() + unlogged_.bytes(); }
  uint64_t uncommitted_log_bytes() const { return log_.bytes() - taken_log_bytes_; }

  void apply(const LogRecord& record, Logged logged);
  // The log since the last call. It stays as it is for as long as the memtable lives.
  std::vector<std::string_view> take_log();

  // Makes `key` stand for a page in the page cache.
  void set_dirty_page(Key key, std::span<char> page, Spacing spacing);
  // Replaces that page by its pointer, unless `key` has changed since.
  void set_stored_page(Key key, const char* page, const Pointer& pointer);

 private:
  void put(const LogRecord& record, Logged logged);
  // Returns where the record's value goes.
  char* add_to_log(const LogRecord& record);

  RecyclingArena map_nodes_;
  ChangeSet changes_;
  Arena log_;
  Arena unlogged_;
  uint64_t taken_log_bytes_ = 0;
  uint32_t epoch_ = 1;
};

}  // namespace bigdir
