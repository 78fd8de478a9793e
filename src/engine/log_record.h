#pragma once

#include "engine/btree/node.h"
#include "engine/segment/key.h"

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

}  // namespace bigdir
