#include <absl/container/btree_set.h>
#include <fmt/core.h>

#include <cmath>

#include "base/text.h"
#include "client/cli/job.h"
#include "client/cli/json.h"
#include "client/cli/names.h"
#include "client/cli/verbs.h"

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

class DuVerb final : public Verb {
 public:
  Syntax syntax() override {
    return {
        .name = "du",
        .summary = "Add up the sizes of trees",
        .parameters = {{"PLACE", &places_, kPlaceHelp},
                       {"-s,--summarize", &summarizes_, "Show only each PLACE"},
                       {"-d,--max-depth", &max_depth_text_, "Show no directory deeper than N", "N"},
                       {"-a,--all", &shows_files_, "Show files too"},
                       {"-h,--human-readable", &is_human_readable_, "Print sizes such as 1.5G"},
                       {"-k", &in_kib_, "Print KiB, which is the default"},
                       {"--apparent-size", &is_apparent_, "Add up lengths, not blocks"},
                       {"-b,--bytes", &in_bytes_, "The same, and print bytes"},
                       {"--inodes", &counts_inodes_, "Count files instead"},
                       {"--json", &json_, "Print one JSON object a line"},
                       volume_options_parameter(options_)},
        .notes =
            "The figures are those of du(1) on a mount. Small files are packed and may be\n"
            "compressed, so a volume often takes less; 'bigdir info' tells how much.",
        .example = "bigdir du -sh data.bigdir:/images"};
  }

  Result<int> run(const Console& console) override {
    if (max_depth_text_) {
      const std::optional<uint32_t> depth = parse_number<uint32_t>(*max_depth_text_);
      if (!depth) return Error(EINVAL, "--max-depth needs a whole number");
      max_depth_ = *depth;
    }
    if (summarizes_) max_depth_ = 0;
    return Job::run(console, PlaceUse::kRead, options_, [&](Job& job) {
      return job.for_each(places_, LastLink::kKeep, [&](const std::string& text, OpenPlace& open) {
        return add_up(job, text, *open.place);
      });
    });
  }

 private:
  Status add_up(Job& job, const std::string& text, ops::Place& place) {
    stack_.clear();
    absl::btree_set<Ino> linked;
    CallbackSink sink([&](const ops::Member& member) -> Status {
      const Attr& attr = member.attr;
      TRY(pop_to_depth(job, member.depth));
      if (!attr.is_directory() && attr.links > 1 && !linked.insert(attr.ino).second) return {};
      const bool is_shown = member.depth == 0 ||
                            (member.depth <= max_depth_ && (attr.is_directory() || shows_files_));
      stack_.push_back(
          {is_shown ? join_path(text, member.path) : "", attr.blocks * 512, attr.size, 1});
      return {};
    });
    ProgressSink counted(sink, job.progress(), nullptr);
    TRY(place.walk({.wanted = ops::Wanted::kAttributes}, counted, job));
    return pop_to_depth(job, 0);
  }

  Status pop_to_depth(Job& job, size_t depth) {
    for (; stack_.size() > depth; stack_.pop_back()) {
      if (stack_.size() > 1) stack_[stack_.size() - 2].add(stack_.back());
      if (!stack_.back().name.empty()) TRY(show(job, stack_.back()));
    }
    return {};
  }

  Status show(Job& job, const DiskUsage& usage) const {
    if (json_) {
      return job.print_bytes(json_line(JsonObject{{"path", usage.name},
                                                  {"bytes", usage.bytes},
                                                  {"apparent_bytes", usage.apparent_bytes},
                                                  {"inodes", usage.inodes}}));
    }
    const uint64_t amount = counts_inodes_              ? usage.inodes
                            : is_apparent_ || in_bytes_ ? usage.apparent_bytes
                                                        : usage.bytes;
    const uint64_t unit = counts_inodes_ || (in_bytes_ && !in_kib_) ? 1 : kKiB;
    TRY(job.print(is_human_readable_ ? short_size(amount)
                                     : std::to_string(divide_up(amount, unit))));
    TRY(job.print("\t"));
    return job.print_name(usage.name);
  }

  std::vector<std::string> places_;
  std::vector<std::string> options_;
  std::optional<std::string> max_depth_text_;
  bool summarizes_ = false;
  bool shows_files_ = false;
  bool is_human_readable_ = false;
  bool in_kib_ = false;
  bool is_apparent_ = false;
  bool in_bytes_ = false;
  bool counts_inodes_ = false;
  bool json_ = false;

  uint32_t max_depth_ = UINT32_MAX;
  std::vector<DiskUsage> stack_;  // The current member, on top of its ancestors.
};

}  // namespace

std::unique_ptr<Verb> du_verb() { return std::make_unique<DuVerb>(); }

}  // namespace bigdir::cli
