#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace bigdir {

// The pieces of `text` between separators, without the empty ones.
std::vector<std::string_view> split(std::string_view text, char separator);

// The decimal number that is the whole of `text`.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// One character of UTF-8, or one byte that is not part of any.
struct Glyph {
  std::string_view bytes;
  std::optional<char32_t> code;

  // Not a control, a line separator, or a change of the direction of writing.
  bool is_printable() const;
};

// Removes the first from `text`, which must not be empty.
Glyph take_glyph(std::string_view& text);
bool is_utf8(std::string_view text);

// `text` with the bytes of all that is not printable written in octal, but for those in `kept`.
std::string printable(std::string_view text, std::string_view kept);
inline std::string one_line(std::string_view text) { return printable(text, ""); }

// All of a small file, such as those under /proc.
Result<std::string> read_text_file(const std::string& path);

}  // namespace bigdir
