#include "client/cli/mount_plan.h"

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "server/mountpoint.h"
#include "server/server.h"

namespace bigdir::cli {
namespace {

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

Status open_and_serve(const MountPlan& plan, absl::FunctionRef<Result<MountEnding>()> on_open,
                      absl::FunctionRef<void()> on_ready) {
  raise_descriptor_limit();
  limit_arenas(plan.options.fuse.memory_bytes);
  become_io_flusher(plan.source);
  (void)std::signal(SIGPIPE, SIG_IGN);
  // Until here a signal ends the process, which matters while it waits for an old server.
  const FilesystemParts opened = TRY(open_source(plan.source, plan.options.source));
  const Result<MountEnding> ending = on_open();
  if (ending.ok()) {
    return server::serve(opened, plan.mountpoint, plan.options.fuse, ending->stop_fd, on_ready,
                         ending->linger);
  }
  (void)opened.fs->close();
  return ending.error();
}

}  // namespace

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

Result<MountPlan> plan_mount(const MountRequest& request) {
  const std::string mountpoint = TRY(server::check_mountpoint(request.mountpoint));
  const Source source = TRY(parse_source(request.source));
  const MountOptions options = TRY(parse_mount_options(source, request.option_lists));
  TRY(check_source_mountpoint(source, mountpoint));
  const bool is_new = !TRY(source_exists(source, options.source));
  if (is_new && !request.create) {
    return Error(ENOENT, source.name + ": no such volume; --create makes one");
  }
  if (is_new) TRY(create_source(source, options.source));
  return MountPlan{source, mountpoint, options, is_new};
}

Status serve_mount(const MountPlan& plan, absl::FunctionRef<Result<MountEnding>()> on_open,
                   absl::FunctionRef<void()> on_ready) {
  bool was_ready = false;
  Status outcome = open_and_serve(plan, on_open, [&] {
    was_ready = true;
    on_ready();
  });
  // EBUSY: another mount got to the new volume first, and it is theirs now.
  if (plan.is_new && !was_ready && outcome.code() != EBUSY) remove_source(plan.source);
  return outcome;
}

}  // namespace bigdir::cli
