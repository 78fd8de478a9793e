#include <absl/container/btree_set.h>
#include <fmt/core.h>

#include <cmath>

#include "base/text.h"
#include "client/cli/job.h"
#include "client/cli/json.h"
#include "client/cli/names.h"

namespace bigdir::cli {
namespace {

// As du -h prints it: rounded up, with one decimal below ten.
std::string short_size(uint64_t bytes) {
  if (bytes < kKiB) return std::to_string(bytes);
  auto amount = static_cast<double>(bytes) / kKiB;
  const char* unit = "KMGTPE";
  for (; std::ceil(amount) >= kKiB; amount /= kKiB) ++unit;
  const double tenths = std::ceil(amount * 10);
  return tenths < 100 ? fmt::format("{:.1f}{}", tenths / 10, *unit)
                      : fmt::format("{:.0f}{}", std::ceil(amount), *unit);
}

struct DiskUsage {
  std::string name;  // Empty if it is too deep to be shown.
  uint64_t bytes = 0;
  uint64_t apparent_bytes = 0;
  uint64_t inodes = 0;

  void add(const DiskUsage& part) {
    bytes += part.bytes;
    apparent_bytes += part.apparent_bytes;
    inodes += part.inodes;
  }
};

struct DuOptions {
  uint32_t max_depth = UINT32_MAX;
  bool shows_files = false;
  bool is_human_readable = false;
  bool in_kib = false;
  bool is_apparent = false;
  bool in_bytes = false;
  bool counts_inodes = false;
  bool json = false;
};

Status print_usage(Job& job, const DuOptions& options, const DiskUsage& usage) {
  if (options.json) {
    return job.print_bytes(json_line(JsonObject{{"path", usage.name},
                                                {"bytes", usage.bytes},
                                                {"apparent_bytes", usage.apparent_bytes},
                                                {"inodes", usage.inodes}}));
  }
  const uint64_t amount = options.counts_inodes                     ? usage.inodes
                          : options.is_apparent || options.in_bytes ? usage.apparent_bytes
                                                                    : usage.bytes;
  const uint64_t unit = options.counts_inodes || (options.in_bytes && !options.in_kib) ? 1 : kKiB;
  TRY(job.print(options.is_human_readable ? short_size(amount)
                                          : std::to_string(divide_up(amount, unit))));
  TRY(job.print("\t"));
  return job.print_name(usage.name);
}

Status add_up(Job& job, const DuOptions& options, const std::string& text, ops::Place& place) {
  std::vector<DiskUsage> stack;  // The current member, on top of its ancestors.
  const auto pop_to_depth = [&](size_t depth) -> Status {
    for (; stack.size() > depth; stack.pop_back()) {
      if (stack.size() > 1) stack[stack.size() - 2].add(stack.back());
      if (!stack.back().name.empty()) TRY(print_usage(job, options, stack.back()));
    }
    return {};
  };
  absl::btree_set<Ino> linked;
  CallbackSink sink([&](const ops::Member& member) -> Status {
    const Attr& attr = member.attr;
    TRY(pop_to_depth(member.depth));
    if (!attr.is_directory() && attr.links > 1 && !linked.insert(attr.ino).second) return {};
    const bool is_shown = member.depth == 0 || (member.depth <= options.max_depth &&
                                                (attr.is_directory() || options.shows_files));
    stack.push_back({is_shown ? join_path(text, member.path) : "", attr.blocks * 512, attr.size,
                     member.inodes});
    return {};
  });
  ProgressSink counted(sink, job.progress(), nullptr);
  TRY(place.walk({.wanted = ops::Wanted::kAttributes, .totals_depth = options.max_depth}, counted,
                 job));
  return pop_to_depth(0);
}

}  // namespace

Status du_verb(Invocation& call) {
  std::vector<std::string> places;
  std::optional<std::string> max_depth;
  bool summarizes = false;
  DuOptions options;
  TRY(call.parse(
      {.parameters = {{"PLACE", &places, kPlaceHelp},
                      {"-s,--summarize", &summarizes, "Show only each PLACE"},
                      {"-d,--max-depth", &max_depth, "Show no directory deeper than N", "N"},
                      {"-a,--all", &options.shows_files, "Show files too"},
                      {"-h,--human-readable", &options.is_human_readable,
                       "Print sizes such as 1.5G"},
                      {"-k", &options.in_kib, "Print KiB, which is the default"},
                      {"--apparent-size", &options.is_apparent, "Add up lengths, not blocks"},
                      {"-b,--bytes", &options.in_bytes, "The same, and print bytes"},
                      {"--inodes", &options.counts_inodes, "Count files instead"},
                      {"--json", &options.json, "Print one JSON object a line"},
                      call.volume_options()},
       .notes = "The figures are those of du(1) on a mount. Small files are packed and may be\n"
                "compressed, so a volume often takes less; 'bigdir info' tells how much.",
       .example = "bigdir du -sh data.bigdir:/images"}));
  if (max_depth) {
    const std::optional<uint32_t> depth = parse_number<uint32_t>(*max_depth);
    if (!depth) return Error(EINVAL, "--max-depth needs a whole number");
    options.max_depth = *depth;
  }
  if (summarizes) options.max_depth = 0;
  return Job::run(call, PlaceUse::kRead, [&](Job& job) {
    return job.for_each(places, LastLink::kKeep, [&](const std::string& text, OpenPlace& open) {
      return add_up(job, options, text, *open.place);
    });
  });
}

}  // namespace bigdir::cli
