#include "base/text.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/unique_fd.h"

namespace bigdir {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t length = std::min(text.find(separator), text.size());
    if (length > 0) pieces.push_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return pieces;
}

bool Glyph::is_printable() const {
  const char32_t value = code.value_or(0);
  if (value < 0xa0) return value >= ' ' && value < 0x7f;
  return value != 0x61c && value != 0x200e && value != 0x200f &&
         (value < 0x2028 || value > 0x202e) && (value < 0x2066 || value > 0x2069);
}

Glyph take_glyph(std::string_view& text) {
  constexpr char32_t kLeastOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text[0]);
  const size_t length = std::countl_one(lead);
  Glyph glyph{text.substr(0, 1)};
  if (length == 0) glyph.code = lead;
  if (length >= 2 && length <= 4 && length <= text.size()) {
    char32_t code = lead & (0x7fU >> length);
    bool is_valid = true;
    for (const unsigned char next : text.substr(1, length - 1)) {
      is_valid &= (next & 0xc0) == 0x80;
      code = code << 6 | (next & 0x3f);
    }
    is_valid &= code >= kLeastOfLength[length] && code <= 0x10ffff && (code >> 11) != 0x1b;
    if (is_valid) glyph = {text.substr(0, length), code};
  }
  text.remove_prefix(glyph.bytes.size());
  return glyph;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (!take_glyph(text).code) return false;
  }
  return true;
}

std::string printable(std::string_view text, std::string_view kept) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~'; };
  std::string shown(text.begin(), std::ranges::find_if_not(text, is_plain));
  for (text.remove_prefix(shown.size()); !text.empty();) {
    const Glyph glyph = take_glyph(text);
    if (glyph.is_printable() || kept.find(glyph.bytes) != std::string_view::npos) {
      shown += glyph.bytes;
    } else {
      for (const unsigned char byte : glyph.bytes) shown += fmt::format("\\{:03o}", byte);
    }
  }
  return shown;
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

}  // namespace bigdir
