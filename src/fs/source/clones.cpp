#include "fs/source/clones.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include "base/log.h"
#include "fs/posix/posix.h"
#include "fs/source/site.h"
#include "fs/source/volumes.h"
#include "fs/volume/clone/clerk.h"
#include "fs/volume/clone/clones.h"

namespace bigdir {
namespace {

// Refuses what is no volume.
Result<std::string> location_of(const Source& source, const SourceOptions& options) {
  TRY(volume_options(source, options));
  return site_location(source);
}

Status merge_branch(cloning::Site& site, const std::string& branch, const std::string& volume) {
  const Result<MergeReport> merged = merge_clone(site, branch, volume, {.deletes_clone = true});
  if (merged.ok() && merged->is_kept) log_line(branch + ": merged, and kept for its snapshots");
  if (merged.ok() && merged->is_applied) return {};
  // Not an interrupt, which a caller of `close` may take for harmless.
  return Error(
      merged.ok() ? EEXIST : EIO,
      fmt::format("{}; the changes are kept in {}, for 'bigdir merge'",
                  merged.ok() ? describe_conflicts(*merged) : merged.error().message(), branch));
}

// What goes on beside an open volume, and after it.
struct Attendants {
  std::unique_ptr<cloning::Site> site;
  std::optional<cloning::Clerk> clerk;
};

}  // namespace

Status clone_volume(const Source& volume, const Source& clone, const SourceOptions& options) {
  if (clone.kind == SourceKind::kDirectory) return Error(EEXIST).within(clone.name);
  return make_clone(*make_site(options), TRY(location_of(volume, options)),
                    TRY(location_of(clone, options)), options.snapshot);
}

Result<MergeReport> merge_clone(const Source& clone, const Source& volume,
                                const SourceOptions& options, MergeOptions how) {
  return merge_clone(*make_site(options), TRY(location_of(clone, options)),
                     TRY(location_of(volume, options)), how);
}

std::string describe_conflicts(const MergeReport& report) {
  constexpr size_t kShown = 10;
  std::string text =
      fmt::format("{} conflict{}:", report.conflict_count, report.conflict_count == 1 ? "" : "s");
  for (size_t i = 0; i < std::min(report.conflicts.size(), kShown); ++i)
    text.append(i == 0 ? " " : ", ").append(report.conflicts[i]);
  return report.conflict_count > kShown ? text + " and more" : text;
}

Status release_clone(const Source& volume, const std::string& clone, const SourceOptions& options) {
  return release_clone(*make_site(options), TRY(location_of(volume, options)),
                       site_location(TRY(parse_source(clone))), clone);
}

std::string new_branch_location(const Source& volume) {
  return fmt::format("{}{}branch-{:016x}", site_location(volume), volume.in_bucket() ? "/" : ".",
                     Environment::system().random());
}

bool is_branch_location(const Source& source) {
  return ::fnmatch("*[./]branch-????????????????", source.location.c_str(), 0) == 0;
}

Result<OpenedVolume> open_for_writing(const Source& source, const SourceOptions& options,
                                      AddRules add_rules) {
  const auto attendants = std::make_shared<Attendants>();
  attendants->site = make_site(options);
  cloning::Site& site = *attendants->site;
  const std::string parent = options.branch ? TRY(location_of(source, options)) : "";
  Source opened = source;
  if (options.branch) {
    opened.name = opened.location =
        options.branch_location.empty() ? new_branch_location(source) : options.branch_location;
    TRY(make_clone(site, parent, opened.location, ""));
  }
  const std::string location = site_location(opened);

  Result<std::unique_ptr<Volume>> store = open_volume_store(opened, options);
  Volume* const volume = store.ok() ? store->get() : nullptr;
  Result<std::unique_ptr<LocalFilesystem>> fs =
      store.ok() ? add_rules(store.take()) : store.error();
  if (!fs.ok() && options.branch) (void)release_clone(site, parent, location, location);
  if (!fs.ok()) return fs.error();

  const VolumeOptions tuned = volume_options(opened, options).take();
  attendants->clerk.emplace(
      site, location,
      cloning::OpenParent{**fs, *volume, tuned, site.environment(), options.file_clock},
      cloning::Clerk::Stay::kResident);
  attendants->clerk->start();
  wrap_close(**fs, [=, in_bucket = opened.in_bucket()](absl::FunctionRef<Status()> close) {
    attendants->clerk->stop();
    if (parent.empty()) return close();
    // Each fsync has made an object. They are still cached here, and the merge would fetch them.
    volume->begin_closing();
    if (in_bucket) (void)volume->engine().writer()->join_small_segments();
    const Status closed = close();
    if (!closed.ok()) return Status(closed.error().within("not merged, and kept in " + location));
    return merge_branch(*attendants->site, location, parent);
  });
  return OpenedVolume{fs.take(), volume->snapshots(), volume->maintenance(), *volume};
}

}  // namespace bigdir
