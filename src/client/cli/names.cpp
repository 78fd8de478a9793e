#include "client/cli/names.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace bigdir::cli {
namespace {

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
    const Utf8Char glyph = take_char(rest);
    if (glyph.bytes == "'" || glyph.bytes == "\\") escaped += '\\';
    needs_escapes |= glyph.bytes == "'" || !glyph.is_printable();
    if (glyph.is_printable()) {
      escaped += glyph.bytes;
    } else if (glyph.bytes == "\n") {
      escaped += "\\n";
    } else {
      escaped += one_line(glyph.bytes);
    }
  }
  if (needs_escapes) return "$'" + escaped + "'";
  const bool is_plain = name.find_first_of(" !\"#$&()*;<>?[\\]^`{|}~") == std::string_view::npos;
  return is_plain ? std::string(name) : fmt::format("'{}'", name);
}

std::string json_string(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const Utf8Char glyph = take_char(text);
    if (glyph.bytes == "\"" || glyph.bytes == "\\") json += '\\';
    if (glyph.is_printable()) {
      json += glyph.bytes;
    } else {
      const char32_t stray = 0xdc00 + static_cast<unsigned char>(glyph.bytes[0]);
      json += fmt::format("\\u{:04x}", uint32_t{glyph.code.value_or(stray)});
    }
  }
  return json + '"';
}

std::string member_json(std::string_view path, const ops::Member& member) {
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
