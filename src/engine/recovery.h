#pragma once

#include "engine/core.h"
#include "engine/ledger.h"

namespace bigdir {

struct Recovered {
  Root root;
  Ledger ledger;
  bool log_is_whole = true;
  bool ledger_is_whole = true;      // A reader goes on with what it could load.
  std::vector<Extent> log_extents;  // What the log and its pages occupy.
  std::vector<SegmentId> segments;  // All that are in use, by slot.
  // Under `tolerate_damage`, one line for each part that could not be read.
  std::vector<std::string> losses;
};

// Loads the newest committed state, or the chosen snapshot, into an empty core. It writes nothing:
// recovery from a crash is no more than replaying the log into the memtable.
Result<Recovered> recover(Core& core);

// Only the root and the ledger, which a writer may be replacing meanwhile.
Result<Recovered> read_ledger(Backend& backend);

// A memtable with the changes in `log`. `extents`, if given, gains what its pages occupy.
Result<std::unique_ptr<Memtable>> replay(Core& core, std::string_view log,
                                         std::vector<Extent>* extents = nullptr);

}  // namespace bigdir
