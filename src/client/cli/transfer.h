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

// The parameter that fills in `excluded`.
Parameter exclude_option(ops::Exclusions& excluded);

// Streams a place, and shows progress. Errors are prefixed by `name`.
Status send_place(Job& job, const std::string& name, ops::Place& place, const ops::Query& query,
                  ops::MemberSink& sink);

// One import into a place.
class PlaceImport {
 public:
  PlaceImport(Job& job, std::string name, ops::Place& place, const ops::ImportRules& rules)
      : job_(job), name_(std::move(name)), place_(place), rules_(rules) {}

  // Creates the destination. Without this call, `run` does so at the first member.
  Status begin() EXCLUDES(mutex_);
  // As Import::find_unchanged. Any thread may call, also during `run`.
  Result<std::vector<bool>> find_unchanged(std::span<const ops::Member> members) EXCLUDES(mutex_);
  // Imports a stream, and commits what was imported even if the stream fails.
  Status run(absl::FunctionRef<Status(ops::MemberSink&)> produce) EXCLUDES(mutex_);
  // `outcome`, with the amount imported added to any error.
  Status with_tally(const Status& outcome) const;

 private:
  Job& job_;
  const std::string name_;
  ops::Place& place_;
  const ops::ImportRules& rules_;
  Mutex mutex_;
  std::unique_ptr<ops::Import> import_ GUARDED_BY(mutex_);
  std::optional<ops::Tally> stored_;
};

struct Transfer {
  std::string source;
  std::string destination;
  ops::ImportRules rules{.umask = current_umask()};
  bool creates = false;
  // As with cp(1), one file takes the destination's name, unless that is a directory or ends in a
  // slash. Otherwise the destination is always a directory.
  bool may_rename = false;
};

// Copies `from`, which is no directory, to the destination. `job.places()` opens that.
Status copy_one_file(Job& job, const Transfer& transfer, const OpenPlace& from);
// The refusal of a --delete that would take its own source.
Error deletes_its_source(const Transfer& transfer);
// Runs a whole job that copies one place into another. snapshot= applies only to the source.
Status copy_between_places(Invocation& call, const Transfer& transfer);

}  // namespace bigdir::cli
