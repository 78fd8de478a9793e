#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "client/cli/daemon.h"
#include "client/cli/mount_options.h"
#include "client/cli/verb.h"
#include "server/mountpoint.h"
#include "server/server.h"

namespace bigdir::cli {
namespace {

constexpr const char* kMountNotes =
    R"(Returns when the mount is ready. Mount options:
  ro                  read only; any number of these can share a volume
  size=SIZE           the most that it may hold (mem: takes half the RAM by default)
  memory=SIZE         the server's caches and tables (by default an eighth of the RAM)
  noxattr             no extended attributes or ACLs, which saves round trips
  allow_other         let other users in, as the modes permit
  writeback           let the kernel gather small writes
  suid, dev, noexec, sync, dirsync and the others of mount(8)
  remount             change ro, suid, dev, exec or sync on a running mount, as root
For a volume:
  dirty=SIZE          the most that may wait to be written
  dirhash_min=SIZE    directories smaller than this are searched without an index
  dirhash_max=SIZE    memory for the indexes of all directories
  snapshot=NAME       that snapshot, read only, even beside the writer
  timeout=SECONDS     how long a caller waits for storage that keeps failing (120)
  lease=SECONDS       how long a silent writer elsewhere keeps the next one out (30)
For a volume in a bucket:
  grace=SECONDS       how long the writer leaves dead data for readers (900)
For a directory:
  stale=SECONDS       how late a change made elsewhere may show (30)
  timeout=SECONDS     how long to wait for the source (30)
  threads=N           requests to the source at one time (16)
  noahead             fetch nothing before it is asked for)";

// Each file that a program has open in a mounted directory is open in the server too.
void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

// Each malloc arena retains freed memory, and glibc makes up to eight for each core.
void limit_arenas(uint64_t memory_bytes) {
  ::mallopt(M_ARENA_MAX, static_cast<int>(std::clamp<uint64_t>(memory_bytes / (64 * kMiB), 1, 16)));
}

// The kernel writes dirty pages to the server to free memory, so the server must not wait for that
// when it allocates. This takes CAP_SYS_RESOURCE, and threads inherit it. mem: does without, since
// the flag would keep its files from being swapped out.
void become_io_flusher(const Source& source) {
  if (source.kind != SourceKind::kMemory) ::prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0);
}

Status serve_source(const Source& source, const std::string& mountpoint,
                    const MountOptions& options, absl::FunctionRef<void()> on_ready) {
  raise_descriptor_limit();
  limit_arenas(options.fuse.memory_bytes);
  become_io_flusher(source);
  (void)std::signal(SIGPIPE, SIG_IGN);
  // Until here a signal ends the process, which matters while it waits for an old server.
  const FilesystemParts opened = TRY(open_source(source, options.source));
  const Result<int> stop_fd = catch_stop_signals();
  if (stop_fd.ok()) return server::serve(opened, mountpoint, options.fuse, *stop_fd, on_ready);
  (void)opened.fs->close();
  return stop_fd.error();
}

}  // namespace

Status mount_verb(Invocation& call) {
  std::string source_text;
  std::string mountpoint_text;
  bool create = false;
  bool foreground = false;
  TRY(call.parse({.parameters = {{"SOURCE", &source_text,
                                  "mem:, a volume file, s3://BUCKET/PREFIX, or a directory"},
                                 {"MOUNTPOINT", &mountpoint_text, "An existing directory"},
                                 {"--create", &create, "Make the volume if it does not exist"},
                                 {"-f,--foreground", &foreground, "Stay until it is unmounted"},
                                 {"-o,--options", &call.option_lists,
                                  "Mount options, with commas between", "LIST"}},
                  .notes = kMountNotes,
                  .example = "bigdir mount --create -o memory=1G data.bigdir mnt"}));
  if (const std::optional<server::Remount> remount = parse_remount(call.option_lists)) {
    const MountedPath place = TRY(server::find_bigdir_mountpoint(mountpoint_text));
    return with_name(mountpoint_text, server::remount(place, *remount));
  }
  const std::string mountpoint = TRY(server::check_mountpoint(mountpoint_text));
  const Source source = TRY(parse_source(source_text));
  const MountOptions options = TRY(parse_mount_options(source, call.option_lists));
  TRY(check_source_mountpoint(source, mountpoint));
  const bool is_new = !TRY(source_exists(source, options.source));
  if (is_new && !create) return Error(ENOENT, source.name + ": no such volume; --create makes one");
  if (is_new) TRY(create_source(source, options.source));

  const auto service = [&](absl::FunctionRef<void()> on_ready) {
    bool was_ready = false;
    Status outcome = serve_source(source, mountpoint, options, [&] {
      was_ready = true;
      on_ready();
    });
    // EBUSY: another mount got to the new volume first, and it is theirs now.
    if (is_new && !was_ready && outcome.code() != EBUSY) remove_source(source);
    return outcome;
  };
  return foreground ? service([] {}) : run_as_daemon(service);
}

}  // namespace bigdir::cli
