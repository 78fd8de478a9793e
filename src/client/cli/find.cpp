#include "client/cli/find_expression.h"
#include "client/cli/job.h"
#include "client/cli/names.h"
#include "client/cli/transfer.h"

namespace bigdir::cli {
namespace {

constexpr const char* kFindNotes =
    R"(After the places comes an expression, as for find(1). Tests:
  -name PATTERN, -iname PATTERN, -path PATTERN, -ipath PATTERN
  -type f|d|l|p|s|c|b
  -size [+-]N[cwbkMG]       rounded up to the unit, which by default is 512 bytes
  -mtime [+-]DAYS, -mmin [+-]MINUTES, -ctime [+-]DAYS, -cmin [+-]MINUTES
  -newer FILE               FILE is a path of the host, or VOLUME:/path
  -user NAME, -group NAME, -empty, -true, -false
Operators, the tightest first: ( ), !, -a or nothing, -o. Options and actions:
  -maxdepth N, -mindepth N
  -print, -print0, -printf FORMAT, -prune, -delete)";

Result<Time> reference_mtime(const std::string& file) {
  if (!VolumePath::parse(file)) {
    struct stat status{};
    if (::lstat(file.c_str(), &status) != 0) return Error::from_errno(file);
    return Time{status.st_mtim.tv_sec, static_cast<uint32_t>(status.st_mtim.tv_nsec)};
  }
  Places places(PlaceUse::kRead, {});
  const OpenPlace open = TRY(places.open(file, LastLink::kKeep));
  return TRY(with_name(file, stat_place(*open.place))).attr.mtime;
}

Status print_match(Job& job, const FindExpression& expression, OwnerNames& owners,
                   const std::string& place, const ops::Member& member) {
  if (expression.json) return job.print_bytes(member_json(join_path(place, member.path), member));
  ops::Actions action = ops::kSend;
  for (const FindOutput& output : expression.outputs) {
    if ((member.actions & std::exchange(action, action << 1)) == 0) continue;
    TRY(output.format
            ? job.print_bytes(output.format->apply(place, member, owners, job.prints_to_terminal()))
            : job.print_name(join_path(place, member.path), {&output.ending, 1}));
  }
  return {};
}

// Sets how much the walk must load.
Status choose_wanted(FindExpression& expression) {
  ops::Query& query = expression.query;
  for (const FindOutput& output : expression.outputs) {
    if (!output.format) continue;
    if (expression.json) return Error(EINVAL, "-printf does not go with --json");
    query.wanted = std::max(query.wanted, output.format->wanted());
  }
  if (query.deletes && query.wanted == ops::Wanted::kTargets) {
    return Error(EINVAL, "-printf's %l does not go with -delete");
  }
  if (expression.json) {
    query.wanted = query.deletes ? ops::Wanted::kAttributes : ops::Wanted::kTargets;
  }
  return {};
}

}  // namespace

Status find_verb(Invocation& call) {
  std::vector<std::string> places;
  std::vector<std::string> words;
  bool json = false;
  TRY(call.parse({.parameters = {{"PLACE", &places, kPlaceHelp},
                                 {"--json", &json, "Print one JSON object a line"},
                                 call.volume_options()},
                  .notes = kFindNotes,
                  .example = "bigdir find /mnt/cache -type f -mtime +30 -delete",
                  .expression = &words}));
  Result<FindExpression> parsed =
      parse_find_expression(words, Environment::system().now(), reference_mtime);
  if (parsed.ok()) {
    parsed->json |= json;
    if (const Status chosen = choose_wanted(*parsed); !chosen.ok()) parsed = chosen.error();
  }
  if (parsed.code() == EINVAL) {
    call.console.complain(parsed.error().message());
    return call.exit(kExitUsage);
  }
  FindExpression expression = TRY(parsed);
  ops::Query& query = expression.query;
  OwnerNames owners;
  const PlaceUse use = query.deletes ? PlaceUse::kChange : PlaceUse::kRead;
  return Job::run(call, use, [&](Job& job) {
    return job.for_each(places, LastLink::kKeep, [&](const std::string& text, OpenPlace& open) {
      CallbackSink sink([&](const ops::Member& member) {
        return print_match(job, expression, owners, text, member);
      });
      ProgressSink counted(sink, job.progress(), nullptr);
      query.top_name = open.top_name;
      query.top_path = text;
      return open.place->walk(query, counted, job);
    });
  });
}

}  // namespace bigdir::cli
