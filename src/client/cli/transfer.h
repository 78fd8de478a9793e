#pragma once

#include <absl/functional/function_ref.h>

#include "client/cli/job.h"

// What import and export have in common.
namespace bigdir::cli {

// This process's. Call it before any thread is started.
uint32_t current_umask();

// `outcome`, with `name` before an error.
Status named(std::string_view name, const Status& outcome);

// The top of a place. ENOENT if it is missing.
struct PlaceTop {
  Attr attr;
  uint64_t entries = 0;
};
Result<PlaceTop> look_at(ops::Place& place);

// Streams all of a place, and shows how much is left. Errors name it.
Status send_place(Job& job, const std::string& name, ops::Place& place, ops::Wanted wanted,
                  ops::MemberSink& sink);

// One import into a place.
class Intake {
 public:
  Intake(Job& job, std::string name, ops::Place& place, uint32_t umask)
      : job_(job), name_(std::move(name)), place_(place), umask_(umask) {}

  // Makes the place. Otherwise that waits until there is something to put there.
  Status begin();
  // Imports a stream, and stores what came in even if it fails.
  Status run(absl::FunctionRef<Status(ops::MemberSink&)> produce);
  // `outcome`, with how much came in after an error.
  Status with_tally(const Status& outcome) const;

 private:
  Job& job_;
  const std::string name_;
  ops::Place& place_;
  const uint32_t umask_;
  std::unique_ptr<ops::Import> import_;
  bool is_stored_ = false;
};

enum class Copied : bool { kDirectory, kAnything };

// Runs a whole job that copies one place into another. snapshot= applies only to the source.
Result<int> copy_between_places(const Console& console, const std::string& source,
                                const std::string& destination, Copied copied,
                                const std::vector<std::string>& option_lists);

}  // namespace bigdir::cli
