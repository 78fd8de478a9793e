#include <fcntl.h>
#include <unistd.h>

#include "client/cli/verb.h"
#include "server/control/client.h"
#include "server/mountpoint.h"

namespace bigdir::cli {
namespace {

// The kernel does not wait for the server, so this waits for the server to close its source.
Status unmount_and_wait(const std::string& mountpoint, const ControlClient& server) {
  TRY(server::unmount(mountpoint, server::IfBusy::kFail));
  bool still_mounted = false;
  const auto on_output = [&](std::span<const std::string> /*words*/) { still_mounted = true; };
  TRY(with_name("unmounted, but closing failed", server.call({"await-close"}, on_output)));
  if (!still_mounted) return {};
  TRY(server.call({"sync"}));
  return Error(EBUSY, "unmounted here and synced, but still mounted elsewhere, so not released");
}

Status unmount_place(const MountedPath& place, const std::string& name, const Console& console) {
  const uid_t user = ::geteuid();
  if (user != 0 && place.mount.option("user_id") != std::to_string(user)) {
    return Error(EPERM, "only the user who mounted it, or root, may unmount it");
  }
  const Result<ControlClient> server = ControlClient::connect(place.mount);
  if (server.ok()) return unmount_and_wait(place.path, *server);
  if (server.code() == EPROTONOSUPPORT) {
    // This server cannot be asked to report its closing, so store what it has through the kernel.
    (void)::fsync(UniqueFd(::open(place.path.c_str(), O_RDONLY | O_CLOEXEC)).get());
  } else if (server.code() != ECONNREFUSED && server.code() != ECONNRESET) {
    return server.error();
  }

  if (server::is_dead(place.path)) {
    TRY(server::unmount(place.path, server::IfBusy::kDetach));
    console.complain(name + ": removed a mount whose server had died");
    return {};
  }
  TRY(server::unmount(place.path, server::IfBusy::kFail));
  return server.error().within("unmounted, but not known to be stored");
}

}  // namespace

Status umount_verb(Invocation& call) {
  std::string mountpoint;
  TRY(call.parse({.parameters = {{"MOUNTPOINT", &mountpoint, "Where it is mounted"}},
                  .notes =
                      "Succeeds once all is durable and the volume is released. It also removes a\n"
                      "mount whose server has died.",
                  .example = "bigdir umount mnt",
                  .opens_volumes = false}));
  const MountedPath place = TRY(server::find_bigdir_mountpoint(mountpoint));
  return with_name(mountpoint, unmount_place(place, mountpoint, call.console));
}

}  // namespace bigdir::cli
