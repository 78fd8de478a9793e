#include "base/text.h"
#include "client/cli/live_mount.h"
#include "client/cli/stats_format.h"
#include "client/cli/verbs.h"

namespace bigdir::cli {
namespace {

class ShowStats final : public Verb {
 public:
  Syntax syntax() override {
    return {.name = "stats",
            .summary = "Show a mount's operations, latencies, caches and space",
            .parameters = {{"MOUNTPOINT", &mountpoint_, "Where it is mounted"},
                           {"--json", &json_, "Print one JSON object of names and numbers"}},
            .notes =
                "Counts start at the mount. Times are those spent in the server, and what the\n"
                "kernel answers from its own cache is not counted.",
            .example = "bigdir stats mnt --json"};
  }

  Result<int> run(const Console& console) override {
    Stats stats;
    TRY(TRY(LiveMount::find(mountpoint_)).call({"stats"}, [&](std::span<const std::string> words) {
      if (words.size() >= 2) stats[words[0]] = parse_number<uint64_t>(words[1]).value_or(0);
    }));
    console.print(json_ ? format_stats_json(stats) : format_stats_text(stats));
    return kExitSuccess;
  }

 private:
  std::string mountpoint_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Verb> stats_verb() { return std::make_unique<ShowStats>(); }

}  // namespace bigdir::cli
