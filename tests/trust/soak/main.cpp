// Runs simulated trials by number (see docs/manual/trust.md), or prints the sample volume for a
// fixture.

#include <fmt/core.h>

#include <map>

#include "base/text.h"
#include "fs/volume/rig/sample.h"
#include "trust/harness/campaigns.h"
#include "trust/soak/sectors.h"

namespace bigdir::test {
namespace {

Result<Stats> soak_short(uint64_t number) {
  Trial trial = short_trial(number);
  trial.crashes_per_change = 8;
  return run_trial(trial);
}

Result<Stats> soak_long(uint64_t seed) {
  return run_trial(random_trial(seed, 100 + seed % 5 * 100));
}

Result<Stats> soak_faults(uint64_t seed) {
  Stats total;
  for (const DiskOp op : kDiskOps) add_counts(total, TRY(fail_in_turn(random_trial(seed, 60), op)));
  return total;
}

int soak(std::vector<std::string> arguments) {
  if (arguments == std::vector<std::string>{"sample"}) {
    fmt::print("{}", (*make_sample_volume(Ending::kKilled, /*compress=*/true))->contents());
    return 0;
  }
  if (arguments == std::vector<std::string>{"short"}) {
    arguments.insert(arguments.end(), {"0", std::to_string(short_script_count(3))});
  }
  const std::map<std::string_view, Result<Stats> (*)(uint64_t)> kinds = {{"short", soak_short},
                                                                         {"long", soak_long},
                                                                         {"faults", soak_faults},
                                                                         {"sectors", soak_sector}};
  const auto number = [&](size_t i) { return parse_number<uint64_t>(arguments[i]); };
  if (arguments.size() != 3 || !kinds.contains(arguments[0]) || !number(1) || !number(2)) {
    fmt::print(stderr,
               "usage: bigdir_soak short [FIRST COUNT] | long|faults|sectors FIRST COUNT | "
               "sample\n");
    return 2;
  }
  Stats total;
  for (uint64_t i = *number(1); i < *number(1) + *number(2); ++i) {
    const Result<Stats> counts = kinds.at(arguments[0])(i);
    if (counts.ok()) {
      add_counts(total, *counts);
    } else {
      ++total["failures"];
      fmt::print(stderr, "{} {}: {}\n", arguments[0], i, counts.error().message());
    }
  }
  for (const char* name :
       {"crashes", "interleaved", "trials", "refused", "files_lost", "failures"}) {
    if (total[name] > 0) fmt::print("{} {}\n", name, total[name]);
  }
  return total["failures"] == 0 ? 0 : 1;
}

}  // namespace
}  // namespace bigdir::test

int main(int count, char** words) { return bigdir::test::soak({words + 1, words + count}); }
