#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>
#include <sys/sysmacros.h>

#include <ctime>
#include <map>

#include "client/cli/job.h"
#include "client/cli/json.h"
#include "client/cli/names.h"
#include "client/cli/verbs.h"

namespace bigdir::cli {
namespace {

// All of a line of `ls -l` but the name. Columns have fixed widths, since the output is streamed.
class LongFormat {
 public:
  std::string columns(const Attr& attr) {
    const bool is_device = S_ISCHR(attr.mode) || S_ISBLK(attr.mode);
    return fmt::format("{} {:>3} {:<8} {:<8} {:>10} {} ", mode_text(attr.mode), attr.links,
                       user(attr.uid), group(attr.gid),
                       is_device ? fmt::format("{}, {}", major(attr.device), minor(attr.device))
                                 : std::to_string(attr.size),
                       date(attr.mtime.seconds));
  }

 private:
  const std::string& user(uint32_t uid) {
    std::string& name = users_[uid];
    if (!name.empty()) return name;
    const passwd* found = ::getpwuid(uid);
    return name = found != nullptr ? found->pw_name : std::to_string(uid);
  }

  const std::string& group(uint32_t gid) {
    std::string& name = groups_[gid];
    if (!name.empty()) return name;
    const struct group* found = ::getgrgid(gid);
    return name = found != nullptr ? found->gr_name : std::to_string(gid);
  }

  const std::string& date(time_t seconds) {
    if (std::exchange(last_seconds_, seconds) == seconds && !last_date_.empty()) return last_date_;
    tm parts{};
    if (::localtime_r(&seconds, &parts) == nullptr) return last_date_ = std::to_string(seconds);
    return last_date_ = fmt::format("{:04}-{:02}-{:02} {:02}:{:02}", parts.tm_year + 1900L,
                                    parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min);
  }

  std::map<uint32_t, std::string> users_;
  std::map<uint32_t, std::string> groups_;
  time_t last_seconds_ = 0;
  std::string last_date_;
};

class ListVerb final : public Verb {
 public:
  Syntax syntax() override {
    return {.name = "ls",
            .summary = "List a directory, or count its entries",
            .parameters = {{"PLACE", &places_, kPlaceHelp},
                           {"-l", &is_long_, "Show mode, links, owner, size and time"},
                           {"-a,-A,--all", &shows_hidden_, "Include names that start with a dot"},
                           {"--count", &counts_, "Print only the number of entries, at once"},
                           {"--json", &json_, "Print one JSON object a line"},
                           volume_options_parameter(options_)},
            .notes = "Names come in the order in which they are stored, without '.' and '..'.",
            .example = "bigdir ls -l data.bigdir:/images"};
  }

  Result<int> run(const Console& console) override {
    return Job::run(console, PlaceUse::kRead, options_, [&](Job& job) {
      const LastLink last_link =
          (is_long_ || json_) && !counts_ ? LastLink::kKeep : LastLink::kFollow;
      return job.for_each(places_, last_link, [&](const std::string& text, OpenPlace& open) {
        CallbackSink sink([&](const ops::Member& member) {
          return counts_ ? count(job, text, member) : list(job, text, member);
        });
        const auto wanted = is_long_ || json_ ? ops::Wanted::kTargets : ops::Wanted::kNames;
        return open.place->walk({.wanted = wanted, .max_depth = counts_ ? 0U : 1U}, sink, job);
      });
    });
  }

 private:
  Status count(Job& job, const std::string& place, const ops::Member& top) const {
    if (!top.attr.is_directory()) return Error(ENOTDIR);
    if (top.entries == ops::kUnknownEntries) return Error(EACCES);
    if (json_) return job.print(json_line(JsonObject{{"path", place}, {"entries", top.entries}}));
    TRY(job.print(std::to_string(top.entries)));
    if (places_.size() == 1) return job.print("\n");
    TRY(job.print("\t"));
    return job.print_name(place);
  }

  Status list(Job& job, const std::string& place, const ops::Member& member) {
    if (member.depth == 0 && member.attr.is_directory()) {
      if (places_.size() == 1 || json_) return {};
      if (&place != places_.data()) TRY(job.print("\n"));
      return job.print_name(place, ":\n");
    }
    if (member.path.starts_with('.') && !shows_hidden_) return {};
    const std::string_view name = member.depth == 0 ? place : member.path;
    if (json_) return job.print_bytes(member_json(join_path(place, member.path), member));
    if (is_long_) TRY(job.print(long_format_.columns(member.attr)));
    if (member.target.empty()) return job.print_name(name);
    TRY(job.print_name(name, " -> "));
    return job.print_name(member.target);
  }

  std::vector<std::string> places_;
  std::vector<std::string> options_;
  bool is_long_ = false;
  bool shows_hidden_ = false;
  bool counts_ = false;
  bool json_ = false;
  LongFormat long_format_;
};

}  // namespace

std::unique_ptr<Verb> ls_verb() { return std::make_unique<ListVerb>(); }

}  // namespace bigdir::cli
