#include "client/cli/report_format.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/size.h"
#include "client/cli/json.h"

namespace bigdir::cli {
namespace {

std::string counted(uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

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
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : text; };
  JsonArray problems;
  for (const Problem& problem : report.problems) {
    problems.emplace_back(JsonObject{{"snapshot", or_null(problem.snapshot)},
                                     {"inode", problem.ino == kNoIno ? Json() : raw(problem.ino)},
                                     {"path", or_null(problem.path)},
                                     {"message", problem.message}});
  }
  return json_indented(JsonObject{{"files", report.files},
                                  {"directories", report.directories},
                                  {"data_bytes", report.data_bytes},
                                  {"snapshots", report.snapshots},
                                  {"problem_count", report.problem_count},
                                  {"problems", std::move(problems)},
                                  {"notes", JsonArray(report.notes.begin(), report.notes.end())}});
}

}  // namespace

int print_report(const Console& console, const Report& report, std::string_view subject,
                 bool json) {
  constexpr int kExitDamaged = 4;
  console.print(json ? format_report_json(report) : format_report_text(report, subject));
  return report.problem_count == 0 ? kExitSuccess : kExitDamaged;
}

void show_inode_progress(Progress* progress, uint64_t done, uint64_t total) {
  progress->show([&](Duration /*elapsed*/) {
    return fmt::format("{} of {} inodes ({}%)", done, total,
                       done * 100 / std::max<uint64_t>(total, 1));
  });
}

}  // namespace bigdir::cli
