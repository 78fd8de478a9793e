#pragma once

#include "base/codec.h"

// How a stored record ends, so that later versions can add to it: a tag, a length and a value for
// each field. A reader passes over the tags that it does not know.

namespace bigdir {

template <size_t Capacity>
void encode_field(Encoder<Capacity>& out, uint64_t tag, std::string_view value) {
  out.number(tag);
  out.number(value.size());
  out.bytes(value);
}

// A field of varints.
template <size_t Capacity, class Numbers>
void encode_numbers(Encoder<Capacity>& out, uint64_t tag, const Numbers& numbers) {
  Encoder<Capacity> value;
  for (const uint64_t number : numbers) value.number(number);
  encode_field(out, tag, value.view());
}

// Calls `decode(tag, value)` for each field, up to the end of `in`.
template <class Decode>
void decode_fields(Decoder& in, Decode decode) {
  while (in.remaining() > 0) {
    const uint64_t tag = in.number();
    Decoder value(in.bytes(in.number()));
    decode(tag, value);
    if (!value.ok()) in.fail();
  }
}

}  // namespace bigdir
