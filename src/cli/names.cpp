#include "cli/names.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace bigdir::cli {
namespace {

// One character, or one byte that is not part of any.
struct Glyph {
  std::string_view bytes;
  std::optional<char32_t> code;
};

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

// Not a control, a line separator, or a change of the direction of writing.
bool is_printable(const Glyph& glyph) {
  const char32_t code = glyph.code.value_or(0);
  return code >= ' ' && (code < 0x7f || code >= 0xa0) && (code < 0x2028 || code > 0x202e) &&
         (code < 0x2066 || code > 0x2069);
}

struct TypeName {
  char letter;
  std::string_view word;
};

TypeName type_name(uint32_t mode) {
  switch (type_of_mode(mode)) {
    case FileType::kFifo:
      return {'p', "fifo"};
    case FileType::kCharDevice:
      return {'c', "char"};
    case FileType::kDirectory:
      return {'d', "directory"};
    case FileType::kBlockDevice:
      return {'b', "block"};
    case FileType::kSymlink:
      return {'l', "symlink"};
    case FileType::kSocket:
      return {'s', "socket"};
    case FileType::kRegular:
      break;
  }
  return {'-', "file"};
}

}  // namespace

std::string shell_quoted(std::string_view name) {
  std::string escaped;
  bool needs_escapes = false;
  for (std::string_view rest = name; !rest.empty();) {
    const Glyph glyph = take_glyph(rest);
    if (glyph.bytes == "'" || glyph.bytes == "\\") escaped += '\\';
    needs_escapes |= glyph.bytes == "'" || !is_printable(glyph);
    if (is_printable(glyph)) {
      escaped += glyph.bytes;
    } else if (glyph.bytes == "\n") {
      escaped += "\\n";
    } else {
      for (const unsigned char byte : glyph.bytes) escaped += fmt::format("\\{:03o}", byte);
    }
  }
  if (needs_escapes) return "$'" + escaped + "'";
  const bool is_plain = name.find_first_of(" !\"#$&()*;<>?[\\]^`{|}~") == std::string_view::npos;
  return is_plain ? std::string(name) : fmt::format("'{}'", name);
}

std::string json_string(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const Glyph glyph = take_glyph(text);
    if (glyph.bytes == "\"" || glyph.bytes == "\\") json += '\\';
    if (is_printable(glyph)) {
      json += glyph.bytes;
    } else {
      const char32_t stray = 0xdc00 + static_cast<unsigned char>(glyph.bytes[0]);
      json += fmt::format("\\u{:04x}", uint32_t{glyph.code.value_or(stray)});
    }
  }
  return json + '"';
}

std::string member_json(std::string_view path, const verbs::Member& member) {
  const Attr& attr = member.attr;
  std::string json = fmt::format(
      R"({{"path":{},"type":"{}","size":{},"mode":{},"uid":{},"gid":{},"links":{},"inode":{},)"
      R"("mtime":{},"mtime_nsec":{})",
      json_string(path), type_name(attr.mode).word, attr.size, attr.mode & ALLPERMS, attr.uid,
      attr.gid, attr.links, raw(attr.ino), attr.mtime.seconds, attr.mtime.nanoseconds);
  if (!member.target.empty()) json += R"(,"target":)" + json_string(member.target);
  return json + '}';
}

std::string mode_text(uint32_t mode) {
  std::string text = "?rwxrwxrwx";
  text[0] = type_name(mode).letter;
  for (int bit = 0; bit < 9; ++bit) {
    if ((mode >> bit & 1) == 0) text[9 - bit] = '-';
  }
  if ((mode & S_ISUID) != 0) text[3] = text[3] == 'x' ? 's' : 'S';
  if ((mode & S_ISGID) != 0) text[6] = text[6] == 'x' ? 's' : 'S';
  if ((mode & S_ISVTX) != 0) text[9] = text[9] == 'x' ? 't' : 'T';
  return text;
}

std::string joined(std::string_view place, std::string_view path) {
  std::string whole;
  whole.reserve(place.size() + 1 + path.size());
  whole += place;
  if (!path.empty() && !place.empty() && !place.ends_with('/')) whole += '/';
  whole += path;
  return whole;
}

}  // namespace bigdir::cli
