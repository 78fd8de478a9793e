#include "client/cli/mount_plan.h"

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "client/cli/places.h"
#include "client/cli/verb.h"
#include "ops/path/paths.h"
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

// "mem:/a" and "gs://a" are mistakes, which parse_source explains.
VolumePath split_part(const std::string& source) {
  const std::optional<VolumePath> split = VolumePath::parse(source);
  const bool has_part = split && split->path.starts_with('/') && !split->path.starts_with("//") &&
                        split->volume != "mem";
  return has_part ? *split : VolumePath{source, ""};
}

// Whoever passes a descriptor has chosen the kernel's options, and who may enter.
Status check_passed_mount(const Source& source, const fuse::Options& options) {
  if (source.kind == SourceKind::kDirectory) {
    return Error(EINVAL,
                 "a directory cannot be served there: other users might reach it with your rights");
  }
  for (const std::string& flag : options.kernel_flags) {
    if (flag == "ro" || flag == "dirsync") continue;
    return Error(EINVAL, "option '" + flag + "' is for the program that has mounted it to set");
  }
  return {};
}

// The directory to mount, with a lookup count.
Result<Ino> find_part(const FilesystemParts& opened, const MountPlan& plan, mode_t umask) {
  if (plan.part.empty()) return kRootIno;
  const Caller caller = Caller::checked(::geteuid(), ::getegid(), umask);
  const Paths paths(*opened.local, kRootIno, caller, Escape::kStayAtRoot);
  const auto make = [&](const Destination& to) {
    return paths.fs().make(paths.caller(), to, {.mode = S_IFDIR | ACCESSPERMS});
  };
  const Result<Attr> part =
      plan.makes_part ? paths.make_directories(plan.part, make) : paths.directory(plan.part);
  if (!part.ok()) return part.error().within(plan.source.name + ":" + plan.part);
  return TRY(opened.fs->lookup(caller, part->ino, ".")).ino;
}

Status open_and_serve(const MountPlan& plan, absl::FunctionRef<Result<MountEnding>()> on_open,
                      absl::FunctionRef<void()> on_ready) {
  raise_descriptor_limit();
  limit_arenas(plan.options.fuse.memory_bytes);
  become_io_flusher(plan.source);
  (void)std::signal(SIGPIPE, SIG_IGN);
  const mode_t umask = ::umask(0);
  ::umask(umask);
  // Until here a signal ends the process, which matters while it waits for an old server.
  const FilesystemParts opened = TRY(open_source(plan.source, plan.options.source));
  const Result<Ino> root = find_part(opened, plan, umask);
  const Result<MountEnding> ending = root.ok() ? on_open() : root.error();
  if (ending.ok()) {
    fuse::Options options = plan.options.fuse;
    options.root = *root;
    return server::serve(opened, plan.mountpoint, options, ending->stop_fd, on_ready,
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
  const auto [name, part] = split_part(request.source);
  const Source source = TRY(parse_source(name));
  if (!part.empty() && source.kind != SourceKind::kVolume) {
    return Error(EINVAL, name + ": not a volume, so no path may follow it");
  }
  MountOptions options = TRY(parse_mount_options(source, request.option_lists));
  options.fuse.is_passed = server::passed_descriptor(mountpoint).has_value();
  if (options.fuse.is_passed) TRY(with_name(mountpoint, check_passed_mount(source, options.fuse)));
  TRY(check_source_mountpoint(source, mountpoint));
  const bool is_new = !TRY(source_exists(source, options.source));
  if (is_new && !request.create) {
    return Error(ENOENT, source.name + ": no such volume; --create makes one");
  }
  if (is_new) TRY(create_source(source, options.source));
  return MountPlan{source, mountpoint, options, is_new, part, request.create};
}

Status serve_mount(const MountPlan& plan, absl::FunctionRef<Result<MountEnding>()> on_open,
                   absl::FunctionRef<void()> on_ready) {
  bool was_ready = false;
  Status outcome = open_and_serve(plan, on_open, [&] {
    was_ready = true;
    on_ready();
  });
  // EBUSY: another mount got to the new volume first, and it is theirs now.
  // A branch cannot tell whether others have begun.
  if (plan.is_new && !was_ready && outcome.code() != EBUSY && !plan.options.source.branch)
    remove_source(plan.source);
  return outcome;
}

}  // namespace bigdir::cli
