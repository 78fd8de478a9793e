#pragma once

#include "engine/context.h"
#include "engine/usage_table.h"

namespace bigdir {

struct Recovered {
  Superblock superblock;
  UsageTable usage_table;
  bool log_is_whole = true;
  bool usage_table_is_whole = true;          // A reader goes on with what it could load.
  std::vector<WrittenSegment> log_segments;  // What the log and its pages occupy.
  std::vector<SegmentId> segments;           // All that are in use, by slot.
  // Under `tolerate_damage`, one line for each part that could not be read.
  std::vector<std::string> losses;
};

// Loads the newest committed state, or the chosen snapshot, into an empty context. It writes
// nothing: recovery from a crash is no more than replaying the log into the memtable.
Result<Recovered> recover(EngineContext& context);

// The same, as far as to know `segments`. It tolerates no damage.
Result<Recovered> recover_segments(EngineContext& context);

// Those of the usage table, and those that the log adds.
Result<UsageTable::Segments> segments_in_use(const Recovered& recovered);

// Only the superblock and the usage table, which a writer may be replacing meanwhile.
Result<Recovered> read_usage_table(Backend& backend);

// A memtable with the changes in `log`. `written_segments`, if given, gains what its pages occupy.
Result<std::unique_ptr<Memtable>> replay(EngineContext& context, std::string_view log,
                                         std::vector<WrittenSegment>* written_segments = nullptr);

}  // namespace bigdir
