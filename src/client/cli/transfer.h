#pragma once

#include <absl/functional/function_ref.h>

#include "client/cli/job.h"

// What import and export have in common.
namespace bigdir::cli {

// Reading the umask changes it for a moment, so call this before starting threads.
uint32_t current_umask();

// The file or directory that a place names. ENOENT if it is missing.
struct PlaceStat {
  Attr attr;
  uint64_t entries = 0;
};
Result<PlaceStat> stat_place(ops::Place& place);

// Streams all of a place, and shows progress. Errors are prefixed by `name`.
Status send_place(Job& job, const std::string& name, ops::Place& place, ops::Wanted wanted,
                  ops::MemberSink& sink);

// One import into a place.
class PlaceImport {
 public:
  PlaceImport(Job& job, std::string name, ops::Place& place, uint32_t umask)
      : job_(job), name_(std::move(name)), place_(place), umask_(umask) {}

  // Creates the destination. Without this call, `run` does so at the first member.
  Status begin();
  // Imports a stream, and commits what was imported even if the stream fails.
  Status run(absl::FunctionRef<Status(ops::MemberSink&)> produce);
  // `outcome`, with the amount imported added to any error.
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
Status copy_between_places(Invocation& call, const std::string& source,
                           const std::string& destination, Copied copied);

}  // namespace bigdir::cli
