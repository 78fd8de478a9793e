#include "base/log.h"
#include "client/cli/daemon.h"
#include "client/cli/mount_plan.h"
#include "client/cli/verb.h"
#include "server/mountpoint.h"

namespace bigdir::cli {
namespace {

constexpr const char* kMountNotes =
    R"(Returns when the mount is ready. Mount options:
  ro                  read only; any number of these can follow a volume's writer
  size=SIZE           the most that it may hold (mem: takes half the RAM by default)
  memory=SIZE         the server's caches and tables (by default an eighth of the RAM)
  noxattr             no extended attributes or ACLs, which saves round trips
  allow_other         let other users in, as the modes permit
  uid=N, gid=N        show every file as this user's, or this group's
  writeback           let the kernel gather small writes
  linger=SECONDS      the longest that it goes on serving after SIGTERM (25)
  quiet=SECONDS       it ends sooner, once it has been unused for this long (5)
  suid, dev, noexec, sync, dirsync and the others of mount(8)
  remount             change ro, suid, dev, exec or sync on a running mount, as root
For a volume:
  dirty=SIZE          the most that may wait to be written
  dirhash_min=SIZE    directories smaller than this are searched without an index
  dirhash_max=SIZE    memory for the indexes of all directories
  snapshot=NAME       that snapshot, read only, even beside the writer
  branch              write to a new clone, and merge that at the end, beside other writers
  timeout=SECONDS     how long a caller waits for storage that keeps failing (120)
  lease=SECONDS       how long a silent writer elsewhere keeps the next one out (30)
  key_file=FILE       the key or passphrase of an encrypted volume
  encrypt             encrypt a new volume, and refuse one that is not encrypted
  nofollow            with ro: keep the state at the mount, which the kernel caches for good
  wait=SECONDS        how long to wait for a volume that another writer holds
  grace=SECONDS       how long the writer leaves dead data for readers (900)
  cache=DIR           keep what is read from a bucket or a slow share on a local disk
  cache_size=SIZE     the most that the cache may take (10G, or half of the room there)
For a directory:
  stale=SECONDS       how late a change made elsewhere may show (30)
  nocto               let stale= cover the bytes that an open gives too
  timeout=SECONDS     how long to wait for the source (30)
  threads=N           requests to the source at one time (16)
  noahead             fetch nothing before it is asked for)";

// A scheduler sends SIGTERM to a job and its server together, and the job then saves its state.
Result<MountEnding> end_at_signal(const MountOptions& options) {
  const int stop_fd = TRY(catch_stop_signals());
  auto may_stay = [limit = options.linger, deadline = std::optional<Duration>()]() mutable {
    if (must_stop_at_once() || limit == Duration::zero()) return false;
    const Duration now = Environment::system().uptime();
    if (!deadline) deadline = now + limit;
    if (now < *deadline) return true;
    log_line("the time that linger= allows after SIGTERM is over; ending the mount");
    return false;
  };
  return MountEnding{stop_fd, {options.quiet, may_stay}};
}

}  // namespace

Status mount_verb(Invocation& call) {
  MountRequest request;
  bool foreground = false;
  TRY(call.parse(
      {.parameters =
           {{"SOURCE", &request.source,
             "mem:, a volume file, s3://BUCKET/PREFIX, VOLUME:/path, or a directory"},
            {"MOUNTPOINT", &request.mountpoint,
             "An existing directory, or /dev/fd/N from a container runtime"},
            {"--create", &request.create, "Make the volume, and the path in it, if need be"},
            {"-f,--foreground", &foreground, "Stay until it is unmounted"},
            {"-o,--options", &request.option_lists, "Mount options, with commas between", "LIST"}},
       .notes = kMountNotes,
       .example = "bigdir mount --create -o memory=1G data.bigdir mnt"}));
  if (const std::optional<server::Remount> remount = parse_remount(request.option_lists)) {
    const MountedPath place = TRY(server::find_bigdir_mountpoint(request.mountpoint));
    return with_name(request.mountpoint, server::remount(place, *remount));
  }
  const MountPlan plan = TRY(plan_mount(request));
  const auto service = [&](absl::FunctionRef<void()> on_ready) {
    return serve_mount(plan, [&] { return end_at_signal(plan.options); }, on_ready);
  };
  if (foreground) return service([] {});
  std::vector<int> kept;
  if (const auto descriptor = server::passed_descriptor(plan.mountpoint))
    kept.push_back(*descriptor);
  TRY(Daemon::start(service, kept));
  return {};
}

}  // namespace bigdir::cli
