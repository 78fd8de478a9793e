#include "trust/harness/campaigns.h"

#include <fmt/core.h>

namespace bigdir::test {

Result<Stats> fail_in_turn(Trial trial, DiskOp op, uint64_t most_places) {
  trial.crashes_per_change = 0;
  const uint64_t calls = TRY(run_trial(trial))[disk_counter(op)];
  Stats total;
  for (uint64_t nth = 0; nth < calls; nth += divide_up(calls, most_places)) {
    for (const int code : {EIO, ENOSPC}) {
      for (const bool lasts : {false, true}) {
        trial.fault = {op, nth, code, lasts};
        const Result<Stats> counts = run_trial(trial);
        if (!counts.ok()) {
          return counts.error().within(fmt::format("call {} of {} failing {} with error {}", nth,
                                                   disk_counter(op), lasts ? "for long" : "once",
                                                   code));
        }
        add_counts(total, *counts);
        ++total["trials"];
      }
    }
  }
  return total;
}

}  // namespace bigdir::test
