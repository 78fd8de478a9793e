#include "server/maintenance_commands.h"

namespace bigdir::server {
namespace {

Status hold_state(const FilesystemParts& source, const ControlCall& call) {
  return source.maintenance->hold([&](std::string_view superblock) -> Status {
    TRY(call.output({std::string(superblock)}));
    while (!call.socket.ready(std::chrono::hours(1))) {
    }
    return {};
  });
}

Status mend_nodes(const FilesystemParts& source, const ControlCall& call) {
  return call.output({std::to_string(TRY(source.maintenance->mend()))});
}

Status compact_segments(const FilesystemParts& source, const ControlCall& call) {
  uint64_t freed_files = 0;
  const auto show = [&](uint64_t moved_bytes) {
    return call.output({std::to_string(freed_files), std::to_string(moved_bytes)});
  };
  TRY(source.local->reclaim([&](uint64_t files) {
    freed_files = files;
    return show(0);
  }));
  return source.maintenance->compact([&](uint64_t moved_bytes) { return show(moved_bytes).ok(); });
}

Status take_new_passphrase(const FilesystemParts& source, const ControlCall& call) {
  if (call.arguments.size() != 1) return Error(EINVAL);
  return source.maintenance->change_passphrase(call.arguments[0]);
}

}  // namespace

std::vector<ControlCommand> maintenance_commands(const FilesystemParts& source) {
  const auto on_volume = [&source](Status (*command)(const FilesystemParts&, const ControlCall&)) {
    return [&source, command](const ControlCall& call) {
      return source.maintenance == nullptr ? Error(ENOTSUP, "not a volume") : command(source, call);
    };
  };
  return {{"hold", on_volume(hold_state)},
          {"mend", on_volume(mend_nodes)},
          {"passwd", on_volume(take_new_passphrase)},
          {"compact", on_volume(compact_segments)}};
}

}  // namespace bigdir::server
