#include <fcntl.h>
#include <unistd.h>

#include "client/cli/verbs.h"
#include "server/control/client.h"
#include "server/mountpoint.h"

namespace bigdir::cli {
namespace {

// The kernel does not wait for the server, so this asks to hear when it has closed.
Status unmount_and_wait(const std::string& mountpoint, const ControlClient& server) {
  TRY(server::unmount(mountpoint, server::IfBusy::kFail));
  bool still_mounted = false;
  const Status closed =
      server.call({"await-close"}, [&](std::span<const std::string>) { still_mounted = true; });
  if (!closed.ok()) return closed.error().within("unmounted, but closing failed");
  if (!still_mounted) return {};
  TRY(server.call({"sync"}));
  return Error(EBUSY, "unmounted here and synced, but still mounted elsewhere, so not released");
}

class Umount final : public Verb {
 public:
  Syntax syntax() override {
    return {.name = "umount",
            .summary = "Unmount, and wait until everything is stored",
            .parameters = {{"MOUNTPOINT", &mountpoint_, "Where it is mounted"}},
            .notes =
                "Succeeds once all is durable and the volume is released. It also removes a\n"
                "mount whose server has died.",
            .example = "bigdir umount mnt"};
  }

  Result<int> run(const Console& console) override {
    const MountedPath place = TRY(server::find_bigdir_mount(mountpoint_));
    const Status outcome = unmount(place, console);
    if (!outcome.ok()) return outcome.error().within(mountpoint_);
    return kExitSuccess;
  }

 private:
  Status unmount(const MountedPath& place, const Console& console) const {
    if (!place.is_mountpoint()) {
      return Error(EINVAL, "not a mountpoint, but inside " + place.mount.mountpoint);
    }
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
      console.complain(mountpoint_ + ": removed a mount whose server had died");
      return {};
    }
    TRY(server::unmount(place.path, server::IfBusy::kFail));
    return server.error().within("unmounted, but not known to be stored");
  }

  std::string mountpoint_;
};

}  // namespace

std::unique_ptr<Verb> umount_verb() { return std::make_unique<Umount>(); }

}  // namespace bigdir::cli
