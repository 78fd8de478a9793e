#include "s3/ini.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>

namespace bigdir::s3 {
namespace {

std::string squeezed(std::string text) {
  std::ranges::replace(text, '\t', ' ');
  absl::RemoveExtraAsciiWhitespace(&text);
  return text;
}

// A comment takes the whole line, or follows a space.
std::string without_comment(const std::string& line) {
  char quote = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    if (quote != 0) {
      if (c == quote) quote = 0;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if ((c == '#' || c == ';') && (i == 0 || absl::ascii_isspace(line[i - 1]))) {
      return line.substr(0, i);
    }
  }
  return line;
}

class IniReader {
 public:
  Status take(const std::string& whole_line) {
    const std::string line(absl::StripAsciiWhitespace(without_comment(whole_line)));
    if (line.empty()) return {};
    if (line.starts_with('[')) return begin_section(line);
    const size_t mark = line.find_first_of("=:");
    if (mark == std::string::npos || mark == 0) return Error(EINVAL, "expected NAME = VALUE");
    if (section_ == nullptr) return Error(EINVAL, "expected a heading, such as [default], first");

    const std::string key = absl::AsciiStrToLower(squeezed(line.substr(0, mark)));
    const std::string value(absl::StripAsciiWhitespace(line.substr(mark + 1)));
    const size_t indent = whole_line.find_first_not_of(" \t");
    if (!group_.empty() && indent > group_indent_) {
      (*section_)[group_ + "." + key] = value;
      return {};
    }
    (*section_)[key] = value;
    group_ = value.empty() ? key : "";
    group_indent_ = indent;
    return {};
  }

  Sections sections;

 private:
  Status begin_section(const std::string& line) {
    const size_t end = line.find(']');
    if (end == std::string::npos) return Error(EINVAL, "a heading lacks its ']'");
    std::string name = line.substr(1, end - 1);
    std::erase_if(name, [](char c) { return c == '"' || c == '\''; });
    section_ = &sections[squeezed(name)];
    group_.clear();
    return {};
  }

  Section* section_ = nullptr;
  std::string group_;  // The key without a value that deeper lines belong to.
  size_t group_indent_ = 0;
};

}  // namespace

Result<Sections> parse_ini(std::string_view text) {
  if (text.substr(0, 4).find('\0') != std::string_view::npos) {
    return Error(EINVAL, "it is in UTF-16; save it as UTF-8");
  }
  // What editors and web pages add unseen: byte-order marks, no-break spaces, other line ends.
  const std::string plain = absl::StrReplaceAll(
      std::string(text), {{"\uFEFF", ""}, {"\u00A0", " "}, {"\r\n", "\n"}, {"\r", "\n"}});
  IniReader reader;
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(plain, '\n')) {
    ++number;
    const Status taken = reader.take(std::string(line));
    if (!taken.ok()) return taken.error().within(fmt::format("line {}", number));
  }
  return std::move(reader.sections);
}

}  // namespace bigdir::s3
