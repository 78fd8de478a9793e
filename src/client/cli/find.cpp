#include "client/cli/find_expression.h"
#include "client/cli/job.h"
#include "client/cli/names.h"
#include "client/cli/transfer.h"
#include "client/cli/verbs.h"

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
  const Result<PlaceStat> top = stat_place(*open.place);
  if (!top.ok()) return top.error().within(file);
  return top->attr.mtime;
}

class FindVerb final : public Verb {
 public:
  Syntax syntax() override {
    return {.name = "find",
            .summary = "Search trees, and print or delete what is found",
            .parameters = {{"PLACE", &places_, kPlaceHelp},
                           {"--json", &json_, "Print one JSON object a line"},
                           volume_options_parameter(options_)},
            .notes = kFindNotes,
            .example = "bigdir find /mnt/cache -type f -mtime +30 -delete",
            .expression = &words_};
  }

  Result<int> run(const Console& console) override {
    const Result<FindExpression> parsed =
        parse_find_expression(words_, Environment::system().now(), reference_mtime);
    if (parsed.code() == EINVAL) {
      console.complain(parsed.error().message());
      return kExitUsage;
    }
    FindExpression expression = TRY(parsed);
    ops::Query& query = expression.query;
    expression.json |= json_;
    if (expression.json)
      query.wanted = query.deletes ? ops::Wanted::kAttributes : ops::Wanted::kTargets;
    if (!query.deletes && !expression.ending) expression.ending = '\n';

    const PlaceUse use = query.deletes ? PlaceUse::kChange : PlaceUse::kRead;
    return Job::run(console, use, options_, [&](Job& job) {
      return job.for_each(places_, LastLink::kKeep, [&](const std::string& text, OpenPlace& open) {
        CallbackSink sink(
            [&](const ops::Member& member) { return show(job, expression, text, member); });
        ProgressSink counted(sink, job.progress(), nullptr);
        query.top_name = open.top_name;
        return open.place->walk(query, counted, job);
      });
    });
  }

 private:
  static Status show(Job& job, const FindExpression& expression, const std::string& place,
                     const ops::Member& member) {
    if (!expression.json && !expression.ending) return {};
    const std::string path = join_path(place, member.path);
    if (expression.json) return job.print_bytes(member_json(path, member));
    return job.print_name(path, {&*expression.ending, 1});
  }

  std::vector<std::string> places_;
  std::vector<std::string> options_;
  std::vector<std::string> words_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Verb> find_verb() { return std::make_unique<FindVerb>(); }

}  // namespace bigdir::cli
