#include "cli/report_format.h"

#include <fmt/core.h>
#include <unistd.h>

#include <bit>

#include "base/size.h"

namespace bigdir::cli {
namespace {

// The length of the UTF-8 character of several bytes that `text` starts with, or 0.
size_t multibyte_length(std::string_view text) {
  const size_t length = std::countl_one(static_cast<uint8_t>(text[0]));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = text[0] & (0x7f >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  constexpr uint32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  return code >= kLeast[length] && code <= 0x10ffff && code >> 11 != 0xd800 >> 11 ? length : 0;
}

// A byte that is no UTF-8 becomes a lone surrogate, as in Python's os.fsdecode.
std::string json_string(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const auto byte = static_cast<uint8_t>(text[0]);
    const size_t length = std::max<size_t>(multibyte_length(text), 1);
    if (byte == '"' || byte == '\\') json += '\\';
    if (length > 1 || (byte >= ' ' && byte < 0x7f)) {
      json += text.substr(0, length);
    } else {
      json += fmt::format("\\u{:04x}", byte < 0x80 ? byte : 0xdc00 + byte);
    }
    text.remove_prefix(length);
  }
  return json + '"';
}

template <class Item, class Format>
std::string json_array(const std::vector<Item>& items, Format format) {
  std::string json;
  for (const Item& item : items) json += (json.empty() ? "\n    " : ",\n    ") + format(item);
  return json.empty() ? "[]" : "[" + json + "\n  ]";
}

std::string counted(uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

}  // namespace

std::string format_report_text(const Report& report, std::string_view subject) {
  std::string text;
  for (const Problem& problem : report.problems) {
    std::string line;
    if (!problem.snapshot.empty()) line += fmt::format("snapshot '{}': ", problem.snapshot);
    if (!problem.path.empty()) line += problem.path + ": ";
    text += one_line(line + problem.message) + '\n';
  }
  if (const uint64_t unlisted = report.problem_count - report.problems.size(); unlisted > 0) {
    text += fmt::format("and {} more\n", unlisted);
  }
  for (const std::string& note : report.notes) text += "note: " + one_line(note) + '\n';
  return text + fmt::format("{}: {}; {}, {}, {} of data{}\n", one_line(subject),
                            report.problem_count == 0
                                ? "no problems"
                                : counted(report.problem_count, "problem", "problems"),
                            counted(report.files, "file", "files"),
                            counted(report.directories, "directory", "directories"),
                            format_size(report.data_bytes),
                            report.snapshots == 0
                                ? ""
                                : ", " + counted(report.snapshots, "snapshot", "snapshots"));
}

std::string format_report_json(const Report& report) {
  const auto format_problem = [](const Problem& problem) {
    const auto or_null = [](const std::string& text) {
      return text.empty() ? "null" : json_string(text);
    };
    return fmt::format(R"({{"snapshot": {}, "inode": {}, "path": {}, "message": {}}})",
                       or_null(problem.snapshot),
                       problem.ino == kNoIno ? "null" : std::to_string(raw(problem.ino)),
                       or_null(problem.path), json_string(problem.message));
  };
  return fmt::format(R"({{
  "files": {},
  "directories": {},
  "data_bytes": {},
  "snapshots": {},
  "problem_count": {},
  "problems": {},
  "notes": {}
}}
)",
                     report.files, report.directories, report.data_bytes, report.snapshots,
                     report.problem_count, json_array(report.problems, format_problem),
                     json_array(report.notes, json_string));
}

InodeProgress::~InodeProgress() {
  if (shown_) (void)std::fputs("\r\033[K", console_.err);
}

void InodeProgress::show(uint64_t done, uint64_t total) {
  const Duration now = Environment::system().uptime();
  if (now < next_ || ::isatty(::fileno(console_.err)) == 0) return;
  next_ = now + std::chrono::milliseconds(200);
  shown_ = true;
  fmt::print(console_.err, "\r{} of {} inodes ({}%)\033[K", done, total,
             done * 100 / std::max<uint64_t>(total, 1));
}

}  // namespace bigdir::cli
