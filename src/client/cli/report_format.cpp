#include "client/cli/report_format.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/size.h"
#include "client/cli/names.h"

namespace bigdir::cli {
namespace {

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
