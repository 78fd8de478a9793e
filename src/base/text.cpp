#include "base/text.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/unique_fd.h"

namespace bigdir {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  // Debian's Abseil has a string_view of its own.
  for (const absl::string_view piece :
       absl::StrSplit(absl::string_view(text.data(), text.size()), separator, absl::SkipEmpty())) {
    pieces.emplace_back(piece.data(), piece.size());
  }
  return pieces;
}

bool Utf8Char::is_printable() const {
  const char32_t value = code.value_or(0);
  if (value < 0xa0) return value >= ' ' && value < 0x7f;
  return value != 0x61c && value != 0x200e && value != 0x200f &&
         (value < 0x2028 || value > 0x202e) && (value < 0x2066 || value > 0x2069);
}

Utf8Char take_char(std::string_view& text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t length = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
  const Utf8Char first = length > 0 ? Utf8Char{text.substr(0, length), static_cast<char32_t>(code)}
                                    : Utf8Char{text.substr(0, 1)};
  text.remove_prefix(first.bytes.size());
  return first;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (!take_char(text).code) return false;
  }
  return true;
}

std::string escape_unprintable(std::string_view text, std::string_view kept,
                               std::string (*escape)(const Utf8Char&)) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~'; };
  std::string shown;
  shown.reserve(text.size());
  while (true) {
    const size_t plain = std::ranges::find_if_not(text, is_plain) - text.begin();
    shown += text.substr(0, plain);
    text.remove_prefix(plain);
    if (text.empty()) return shown;
    const Utf8Char next = take_char(text);
    if (next.is_printable() || kept.find(next.bytes) != std::string_view::npos) {
      shown += next.bytes;
    } else {
      shown += escape(next);
    }
  }
}

std::string printable(std::string_view text, std::string_view kept) {
  return escape_unprintable(text, kept, [](const Utf8Char& unprintable) {
    std::string octal;
    for (const unsigned char byte : unprintable.bytes) octal += fmt::format("\\{:03o}", byte);
    return octal;
  });
}

Result<std::string> read_text_file(const std::string& path) {
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return Error::from_errno(path);
  std::string text;
  std::array<char, 16384> chunk;
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(file.get(), chunk.data(), chunk.size()));
    if (count < 0) return Error::from_errno(path);
    if (count == 0) return text;
    text.append(chunk.data(), count);
  }
}

Result<uint64_t> read_proc_field(const std::string& path, std::string_view name) {
  const std::string text = '\n' + TRY(read_text_file(path));
  const std::string label = fmt::format("\n{}:", name);
  const size_t at = text.find(label);
  if (at == std::string::npos) return Error(ENOSYS, fmt::format("{} has no {}", path, name));
  return std::strtoull(&text[at + label.size()], nullptr, 10);
}

}  // namespace bigdir
