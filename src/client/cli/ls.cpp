#include <fmt/core.h>
#include <sys/sysmacros.h>

#include <ctime>

#include "client/cli/job.h"
#include "client/cli/json.h"
#include "client/cli/names.h"

namespace bigdir::cli {
namespace {

// All of a line of `ls -l` but the name. Columns have fixed widths, since the output is streamed.
class LongFormat {
 public:
  std::string columns(const Attr& attr) {
    const bool is_device = S_ISCHR(attr.mode) || S_ISBLK(attr.mode);
    return fmt::format("{} {:>3} {:<8} {:<8} {:>10} {} ", mode_text(attr.mode), attr.links,
                       owners_.user(attr.uid), owners_.group(attr.gid),
                       is_device ? fmt::format("{}, {}", major(attr.device), minor(attr.device))
                                 : std::to_string(attr.size),
                       date(attr.mtime.seconds));
  }

 private:
  const std::string& date(time_t seconds) {
    if (std::exchange(last_seconds_, seconds) == seconds && !last_date_.empty()) return last_date_;
    tm parts{};
    if (::localtime_r(&seconds, &parts) == nullptr) return last_date_ = std::to_string(seconds);
    return last_date_ = fmt::format("{:04}-{:02}-{:02} {:02}:{:02}", parts.tm_year + 1900L,
                                    parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min);
  }

  OwnerNames owners_;
  time_t last_seconds_ = 0;
  std::string last_date_;
};

struct LsOptions {
  std::vector<std::string> places;
  bool is_long = false;
  bool shows_hidden = false;
  bool counts = false;
  bool json = false;
};

Status print_count(Job& job, const LsOptions& options, const std::string& place,
                   const ops::Member& top) {
  if (!top.attr.is_directory()) return Error(ENOTDIR);
  if (top.entries == ops::kUnknownEntries) return Error(EACCES);
  if (options.json)
    return job.print(json_line(JsonObject{{"path", place}, {"entries", top.entries}}));
  TRY(job.print(std::to_string(top.entries)));
  if (options.places.size() == 1) return job.print("\n");
  TRY(job.print("\t"));
  return job.print_name(place);
}

Status print_entry(Job& job, const LsOptions& options, LongFormat& long_format,
                   const std::string& place, const ops::Member& member) {
  if (member.depth == 0 && member.attr.is_directory()) {
    if (options.places.size() == 1 || options.json) return {};
    if (&place != options.places.data()) TRY(job.print("\n"));
    return job.print_name(place, ":\n");
  }
  if (member.path.starts_with('.') && !options.shows_hidden) return {};
  const std::string_view name = member.depth == 0 ? place : member.path;
  if (options.json) return job.print_bytes(member_json(join_path(place, member.path), member));
  if (options.is_long) TRY(job.print(long_format.columns(member.attr)));
  if (member.target.empty()) return job.print_name(name);
  TRY(job.print_name(name, " -> "));
  return job.print_name(member.target);
}

}  // namespace

Status ls_verb(Invocation& call) {
  LsOptions options;
  TRY(call.parse(
      {.parameters = {{"PLACE", &options.places, kPlaceHelp},
                      {"-l", &options.is_long, "Show mode, links, owner, size and time"},
                      {"-a,-A,--all", &options.shows_hidden, "Include names that start with a dot"},
                      {"--count", &options.counts, "Print only the number of entries, at once"},
                      {"--json", &options.json, "Print one JSON object a line"},
                      call.volume_options()},
       .notes = "Names come in the order in which they are stored, without '.' and '..'.",
       .example = "bigdir ls -l data.bigdir:/images"}));
  const bool is_detailed = options.is_long || options.json;
  const LastLink last_link = is_detailed && !options.counts ? LastLink::kKeep : LastLink::kFollow;
  const ops::Query query{.wanted = is_detailed ? ops::Wanted::kTargets : ops::Wanted::kNames,
                         .max_depth = options.counts ? 0U : 1U};
  LongFormat long_format;
  return Job::run(call, PlaceUse::kRead, [&](Job& job) {
    return job.for_each(options.places, last_link, [&](const std::string& text, OpenPlace& open) {
      CallbackSink sink([&](const ops::Member& member) {
        return options.counts ? print_count(job, options, text, member)
                              : print_entry(job, options, long_format, text, member);
      });
      return open.place->walk(query, sink, job);
    });
  });
}

}  // namespace bigdir::cli
