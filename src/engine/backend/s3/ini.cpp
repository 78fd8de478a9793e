#include "engine/backend/s3/ini.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace bigdir::s3 {
namespace {

std::string trimmed(std::string_view text) {
  return std::string(absl::StripAsciiWhitespace({text.data(), text.size()}));
}

class IniReader {
 public:
  Status take(std::string_view whole_line) {
    const std::string line = trimmed(whole_line);
    if (line.empty() || line[0] == '#' || line[0] == ';') return {};
    const size_t indent = whole_line.find(line[0]);
    if (!key_.empty() && indent > key_indent_) {
      std::string& value = sections_[current_].settings[key_];
      if (!without_comment(value).empty()) {
        value += "\n" + line;
        return {};
      }
      TRY(assign(key_ + ".", line));
      return {};
    }
    if (line[0] == '[') return begin_section(line);
    key_ = TRY(assign("", line));
    key_indent_ = indent;
    return {};
  }

  std::vector<Section> finish() {
    const auto defaults = std::ranges::find(sections_, "DEFAULT", &Section::heading);
    if (defaults == sections_.end()) return std::move(sections_);
    const Settings inherited = defaults->settings;
    sections_.erase(defaults);
    for (Section& section : sections_) section.settings.insert(inherited.begin(), inherited.end());
    return std::move(sections_);
  }

 private:
  // Returns the key.
  Result<std::string> assign(const std::string& group, const std::string& line) {
    const size_t mark = line.find_first_of("=:");
    if (mark == std::string::npos || mark == 0) return Error(EINVAL, "expected NAME = VALUE");
    if (sections_.empty()) return Error(EINVAL, "expected a heading, such as [default], first");
    std::string key = group + absl::AsciiStrToLower(trimmed(line.substr(0, mark)));
    const std::string value = trimmed(line.substr(mark + 1));
    if (sections_[current_].settings.emplace(key, value).first->second != value) {
      return Error(EINVAL, "this name has another value earlier in the same section");
    }
    return key;
  }

  Status begin_section(const std::string& line) {
    const size_t end = without_comment(line).rfind(']');
    if (end == std::string::npos) return Error(EINVAL, "a heading lacks its ']'");
    const std::string heading = trimmed(line.substr(1, end - 1));
    current_ = std::ranges::find(sections_, heading, &Section::heading) - sections_.begin();
    if (current_ == sections_.size()) sections_.push_back({heading});
    key_.clear();
    return {};
  }

  std::vector<Section> sections_;
  size_t current_ = 0;
  std::string key_;  // The one that deeper lines belong to.
  size_t key_indent_ = 0;
};

}  // namespace

Result<std::vector<Section>> parse_ini(std::string_view text) {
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
    const Status taken = reader.take({line.data(), line.size()});
    if (!taken.ok()) return taken.error().within(fmt::format("line {}", number));
  }
  return reader.finish();
}

std::string without_comment(std::string_view value) {
  for (size_t i = 0; (i = value.find_first_of("#;", i)) != std::string_view::npos; ++i) {
    if (i == 0 || absl::ascii_isspace(value[i - 1])) return trimmed(value.substr(0, i));
  }
  return std::string(value);
}

Result<std::vector<std::string>> split_words(std::string_view text) {
  std::vector<std::string> words;
  bool is_in_word = false;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote == 0 && absl::ascii_isspace(c)) {
      is_in_word = false;
      continue;
    }
    if (!std::exchange(is_in_word, true)) words.emplace_back();
    const char next = i + 1 < text.size() ? text[i + 1] : '\0';
    if (c == '\\' && next != 0 && (quote == 0 || (quote == '"' && (next == '"' || next == '\\')))) {
      words.back() += text[++i];
    } else if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) return Error(EINVAL, "a quote is not closed");
  return words;
}

}  // namespace bigdir::s3
