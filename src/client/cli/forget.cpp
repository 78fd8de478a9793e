#include <filesystem>

#include "client/cli/verb.h"
#include "server/control/client.h"
#include "server/mountpoint.h"

namespace bigdir::cli {

Status forget_verb(Invocation& call) {
  std::string path;
  TRY(call.parse(
      {.parameters = {{"PATH", &path, "A path in the mount, which need not exist yet"}},
       .notes = "Changes made elsewhere, at and below PATH, show as soon as this returns.",
       .example = "bigdir forget fast/results",
       .opens_volumes = false}));
  // The last names of the path need not exist.
  std::filesystem::path existing = std::filesystem::path(".") / path;
  std::filesystem::path missing;
  const Result<MountedPath> whole = server::find_bigdir_mount(path);
  Result<MountedPath> place = whole;
  while (place.code() == ENOENT && existing.has_relative_path()) {
    missing = existing.filename() / missing;
    existing = existing.parent_path();
    place = server::find_bigdir_mount(existing);
  }
  if (!place.ok()) return whole.error();

  const auto below = std::filesystem::path(place->path).lexically_relative(place->mount.mountpoint);
  std::string inner = (place->mount.root / below / missing).lexically_normal().relative_path();
  if (inner.ends_with('/')) inner.pop_back();
  return with_name(path, ControlClient::call_once(place->mount, {"forget", inner}));
}

}  // namespace bigdir::cli
