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

// All of a small file, such as those under /proc.
Result<std::string> read_text_file(const std::string& path);

}  // namespace bigdir
