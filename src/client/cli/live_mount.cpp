#include "client/cli/live_mount.h"

#include <filesystem>

#include "server/mountpoint.h"

namespace bigdir::cli {

Result<LiveMount> LiveMount::find(const std::string& path) {
  namespace fs = std::filesystem;
  const Result<MountedPath> whole = server::find_bigdir_mount(path);
  Result<MountedPath> place = whole;
  fs::path missing;
  for (fs::path known = fs::path(".") / path;
       place.code() == ENOENT && known.has_relative_path();) {
    missing = known.filename() / missing;
    known = known.parent_path();
    place = server::find_bigdir_mount(known);
  }
  if (!place.ok()) return whole.error();

  const fs::path below = fs::path(place->path).lexically_relative(place->mount.mountpoint);
  std::string inner = (place->mount.root / below / missing).lexically_normal().relative_path();
  if (inner.ends_with('/')) inner.pop_back();

  Result<ControlClient> server = ControlClient::connect(place->mount);
  if (!server.ok()) return server.error().within(path);
  return LiveMount(path, std::move(inner), server.take());
}

Status LiveMount::call(const Words& command, ControlClient::OutputSink sink) const {
  const Status outcome = server_.call(command, sink);
  return outcome.ok() ? outcome : outcome.error().within(path_);
}

}  // namespace bigdir::cli
