#include "client/cli/find_expression.h"
#include "client/cli/job.h"
#include "client/cli/names.h"
#include "client/cli/transfer.h"

namespace bigdir::cli {
namespace {

constexpr const char* kFindNotes =
    R"(After the places come tests, which must all hold, and then actions, as for find(1):
  -name PATTERN, -iname PATTERN
  -type f|d|l|p|s|c|b
  -size [+-]N[cwbkMG]       rounded up to the unit, which by default is 512 bytes
  -mtime [+-]DAYS, -mmin [+-]MINUTES
  -newer FILE               FILE is a path of the host, or VOLUME:/path
  ! TEST
  -maxdepth N, -mindepth N
  -print, -print0, -delete)";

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

Status print_match(Job& job, const FindExpression& expression, const std::string& place,
                   const ops::Member& member) {
  if (!expression.json && !expression.ending) return {};
  const std::string path = join_path(place, member.path);
  if (expression.json) return job.print_bytes(member_json(path, member));
  return job.print_name(path, {&*expression.ending, 1});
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
  const Result<FindExpression> parsed =
      parse_find_expression(words, Environment::system().now(), reference_mtime);
  if (parsed.code() == EINVAL) {
    call.console.complain(parsed.error().message());
    return call.exit(kExitUsage);
  }
  FindExpression expression = TRY(parsed);
  ops::Query& query = expression.query;
  expression.json |= json;
  if (expression.json)
    query.wanted = query.deletes ? ops::Wanted::kAttributes : ops::Wanted::kTargets;
  if (!query.deletes && !expression.ending) expression.ending = '\n';

  const PlaceUse use = query.deletes ? PlaceUse::kChange : PlaceUse::kRead;
  return Job::run(call, use, [&](Job& job) {
    return job.for_each(places, LastLink::kKeep, [&](const std::string& text, OpenPlace& open) {
      CallbackSink sink(
          [&](const ops::Member& member) { return print_match(job, expression, text, member); });
      ProgressSink counted(sink, job.progress(), nullptr);
      query.top_name = open.top_name;
      return open.place->walk(query, counted, job);
    });
  });
}

}  // namespace bigdir::cli
