#pragma once

#include <string>
#include <vector>

#include "base/codec.h"
#include "base/environment.h"
#include "base/result.h"

// The wire format of control messages and batches: varints and length-prefixed strings.
namespace bigdir::ops {

template <class... Numbers>
void put_numbers(std::string& out, Numbers... numbers) {
  Encoder<sizeof...(numbers) * kMaxNumberBytes> encoder;
  (encoder.number(static_cast<uint64_t>(numbers)), ...);
  out += encoder.view();
}

inline void put_text(std::string& out, std::string_view text) {
  put_numbers(out, text.size());
  out += text;
}

inline void put_texts(std::string& out, const std::vector<std::string>& texts) {
  put_numbers(out, texts.size());
  for (const std::string& text : texts) put_text(out, text);
}

inline void put_time(std::string& out, Time time) {
  put_numbers(out, time.seconds, time.nanoseconds);
}

inline void put_error(std::string& out, const Error& error) {
  put_numbers(out, error.kind(), error.code());
  put_text(out, error.message());
}

inline std::string_view take_text(Decoder& in) { return in.bytes(in.number()); }

inline std::vector<std::string> take_texts(Decoder& in) {
  std::vector<std::string> texts;
  for (uint64_t left = in.number<uint16_t>(); left > 0 && in.ok(); --left) {
    texts.emplace_back(take_text(in));
  }
  return texts;
}

inline Time take_time(Decoder& in) {
  const Time time{static_cast<int64_t>(in.number()), in.number<uint32_t>()};
  if (time.nanoseconds >= 1'000'000'000) in.fail();
  return time;
}

inline Error take_error(Decoder& in) {
  const Error::Kind kind{in.number<uint8_t>()};
  const int code = in.number<uint16_t>();
  const std::string_view message = take_text(in);
  if (kind == Error::kOutage) return Error::outage(code, message);
  return kind == Error::kPosix ? Error(code, message) : Error(kind, message);
}

template <class Enum>
Enum take_enum(Decoder& in, Enum last) {
  const uint64_t value = in.number();
  if (value <= static_cast<uint64_t>(last)) return static_cast<Enum>(value);
  in.fail();
  return Enum{};
}

}  // namespace bigdir::ops
