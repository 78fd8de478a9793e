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

// One UTF-8 character, or one invalid byte, which has no `code`.
struct Utf8Char {
  std::string_view bytes;
  std::optional<char32_t> code;

  // False for invalid bytes, controls, line separators and bidirectional controls.
  bool is_printable() const;
};

// Removes the first character from `text`, which must not be empty.
Utf8Char take_char(std::string_view& text);
bool is_utf8(std::string_view text);

// `text` with each unprintable character replaced by `escape` of it, except for those in `kept`.
std::string escape_unprintable(std::string_view text, std::string_view kept,
                               std::string (*escape)(const Utf8Char&));
// The same, with each byte escaped as \ooo.
std::string printable(std::string_view text, std::string_view kept);
inline std::string one_line(std::string_view text) { return printable(text, ""); }

// Reads a whole small file, such as one under /proc.
Result<std::string> read_text_file(const std::string& path);
// The number on the line "NAME: number" of a file such as /proc/self/status.
Result<uint64_t> read_proc_field(const std::string& path, std::string_view name);

}  // namespace bigdir
