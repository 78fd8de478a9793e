#include "fs/volume/snapshots.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "engine/engine.h"
#include "engine/recovery.h"

namespace bigdir {
namespace {

// These need no quoting in a shell, a list of mount options, or JSON.
bool suits_snapshot_name(char c) {
  return absl::ascii_isalnum(c) || std::string_view("._-+:@").find(c) != std::string_view::npos;
}

}  // namespace

Result<std::vector<SnapshotInfo>> list_snapshots(Backend& backend) {
  std::vector<SnapshotInfo> list;
  for (Snapshot& snapshot : TRY(read_usage_table(backend)).usage_table.list_snapshots()) {
    std::ranges::replace_if(snapshot.name, std::not_fn(suits_snapshot_name), '?');
    list.push_back({std::move(snapshot.name), snapshot.created});
  }
  return list;
}

Status VolumeSnapshots::check_writable() const {
  if (!engine_.read_only()) return {};
  return Error(EROFS, "it is read-only; only the writer can make or delete a snapshot");
}

Status VolumeSnapshots::create(const std::string& name) {
  TRY(check_writable());
  if (!std::ranges::all_of(name, suits_snapshot_name)) {
    return Error(EINVAL, "a snapshot's name can have only A-Z, a-z, 0-9 and . _ - + : @");
  }
  return engine_.create_snapshot(name);
}

Status VolumeSnapshots::remove(const std::string& name) {
  TRY(check_writable());
  return engine_.delete_snapshot(name);
}

Result<std::vector<SnapshotInfo>> VolumeSnapshots::list() {
  return list_snapshots(engine_.backend());
}

}  // namespace bigdir
