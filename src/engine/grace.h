#pragma once

#include <absl/cleanup/cleanup.h>

#include <atomic>

#include "engine/usage_table.h"

namespace bigdir {

// Decides how long dead segments stay for readers in other processes. In a file they stay only
// while there may be a reader, and while the volume can spare the room.
class Grace {
 public:
  Grace(Backend& backend, SlotPool& slots) : backend_(backend), slots_(slots) {}

  // These three are for whoever has the usage table.
  Duration length(const UsageTable& usage_table, Time now);
  // The same, for a checkpoint. If that finds no reader, a new one waits until `admit_readers`, so
  // that it does not start from a superblock whose segments are about to go.
  Duration decide(const UsageTable& usage_table, Time now);
  void admit_readers();

  // While the result exists, a file has no grace period. Any thread may call.
  [[nodiscard]] auto waive() {
    ++waivers_;
    return absl::Cleanup([this] { --waivers_; });
  }

 private:
  Duration shorten_to_fit(Duration full, const UsageTable& usage_table, Time now);

  Backend& backend_;
  SlotPool& slots_;
  std::atomic<int> waivers_ = 0;
  bool holds_readers_off_ = false;
};

}  // namespace bigdir
