#include <fmt/core.h>

#include "base/size.h"
#include "base/text.h"
#include "client/cli/job.h"
#include "client/cli/json.h"
#include "client/cli/names.h"

namespace bigdir::cli {
namespace {

constexpr std::string_view kNoLimitWord = "none";

Result<QuotaChange> parse_limits(const std::optional<std::string>& size,
                                 const std::optional<std::string>& files) {
  QuotaChange change;
  if (size) {
    change.bytes =
        *size == kNoLimitWord ? Quota::kNoLimit : TRY(with_name("--size", parse_size(*size)));
  }
  if (files) {
    change.inodes = *files == kNoLimitWord ? Quota::kNoLimit : parse_number<uint64_t>(*files);
    if (!change.inodes) return Error(EINVAL, "--files needs a whole number, or 'none'");
  }
  return change;
}

Json limit_as_json(uint64_t limit) { return limit == Quota::kNoLimit ? Json() : Json(limit); }

Status print_quotas(Job& job, const std::string& text, ops::Place& place, bool json) {
  const std::vector<QuotaReport> reports = TRY(place.list_quotas());
  const auto print_row = [&](auto... cells) {
    return job.print(fmt::format("{:>10} {:>10} {:>10} {:>10}  ", cells...));
  };
  if (!json && !reports.empty()) {
    TRY(print_row("SIZE", "LIMIT", "FILES", "LIMIT"));
    TRY(job.print("PLACE\n"));
  }
  for (const auto& [path, quota, used_bytes, used_inodes] : reports) {
    const std::string name = join_path(text, path);
    if (json) {
      TRY(job.print_bytes(json_line(JsonObject{{"path", name},
                                               {"bytes", used_bytes},
                                               {"max_bytes", limit_as_json(quota.bytes)},
                                               {"files", used_inodes},
                                               {"max_files", limit_as_json(quota.inodes)}})));
      continue;
    }
    TRY(print_row(format_size(used_bytes),
                  quota.bytes == Quota::kNoLimit ? "-" : format_size(quota.bytes),
                  std::to_string(used_inodes),
                  quota.inodes == Quota::kNoLimit ? "-" : std::to_string(quota.inodes)));
    TRY(job.print_name(name));
  }
  return {};
}

}  // namespace

Status quota_verb(Invocation& call) {
  std::string action;
  std::string place;
  std::optional<std::string> size;
  std::optional<std::string> files;
  bool json = false;
  TRY(call.parse(
      {.parameters = {{"ACTION", &action, "set, delete or list"},
                      {"PLACE", &place, "A directory: VOLUME:/path, or a path in a mount"},
                      {"--size", &size, "The most space, as du counts it, or 'none'", "SIZE"},
                      {"--files", &files, "The most files and directories, or 'none'", "N"},
                      {"--json", &json, "List one JSON object a line"},
                      call.volume_options()},
       .notes = "A quota limits all that is below a directory. A write past it gets EDQUOT, and\n"
                "df there shows it. 'list' shows the quotas at and below PLACE.",
       .example = "bigdir quota set mnt/home/ada --size 20G --files 1000000"}));
  if (action != "set" && action != "delete" && action != "list") {
    return call.usage_error(fmt::format("unknown action '{}'", action));
  }
  if (action == "set" && !size && !files) return call.usage_error("set needs --size or --files");
  if (action != "set" && (size || files)) return call.usage_error("only set takes a limit");
  if (action != "list" && json) return call.usage_error("--json is only for list");
  const QuotaChange change = action == "delete" ? QuotaChange{Quota::kNoLimit, Quota::kNoLimit}
                                                : TRY(parse_limits(size, files));

  return Job::run(call, action == "list" ? PlaceUse::kRead : PlaceUse::kChange, [&](Job& job) {
    return job.for_each({place}, LastLink::kFollow, [&](const std::string& text, OpenPlace& open) {
      return action == "list" ? print_quotas(job, text, *open.place, json)
                              : open.place->set_quota(change);
    });
  });
}

}  // namespace bigdir::cli
