#include "server/commands.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/machine.h"

namespace bigdir::server {
namespace {

Status send_stats(fuse::Context& context, const Reporter& report, const ControlCall& call) {
  Stats stats;
  context.fs.report(stats);
  context.latencies.report(stats);
  context.kernel_inodes.report(stats);
  context.advisor.report(stats);
  report(stats);
  if (const Result<ResidentMemory> memory = resident_memory(); memory.ok()) {
    stats["server.resident_bytes"] = memory->bytes;
    stats["server.peak_resident_bytes"] = memory->peak_bytes;
  }
  stats["server.pid"] = ::getpid();
  stats["kernel.protocol_minor"] = context.protocol_minor;
  stats["kernel.open_directories"] = context.directories.size();
  if (context.traits.opens_files) stats["kernel.open_files"] = context.files.size();
  if (const Result<Usage> usage = context.fs.usage(); usage.ok()) {
    stats["space.total_bytes"] = usage->total_bytes;
    stats["space.free_bytes"] = usage->free_bytes;
    stats["space.used_inodes"] = usage->inodes - usage->free_inodes;
  }
  for (const auto& [name, value] : stats) TRY(call.output({name, std::to_string(value)}));
  return {};
}

Status drop_cached(fuse::Context& context, const ControlCall& call) {
  if (context.traits.cache_policy != CachePolicy::kCloseToOpen) {
    return Error(ENOTSUP, "nothing to forget: only a mounted directory can change elsewhere");
  }
  if (call.arguments.size() != 1) return Error(EINVAL);
  context.fs.drop_cached(call.arguments[0]);
  context.invalidator.flush();
  return {};
}

Status manage_snapshots(Snapshots* snapshots, const ControlCall& call) {
  if (snapshots == nullptr) return Error(ENOTSUP, "only a volume has snapshots");
  const std::span<const std::string> words = call.arguments;
  if (words.size() == 2 && words[0] == "create") return snapshots->create(words[1]);
  if (words.size() == 2 && words[0] == "delete") return snapshots->remove(words[1]);
  if (words.size() != 1 || words[0] != "list") return Error(EINVAL);
  for (const auto& [name, created] : TRY(snapshots->list())) {
    TRY(call.output({name, std::to_string(created.seconds)}));
  }
  return {};
}

Status check_remount(const fuse::Context& context, const ControlCall& call) {
  if (call.arguments.empty()) return Error(EINVAL);
  if (call.arguments[0] == "rw" && context.traits.read_only) {
    return Error(EROFS, "its source was opened read only; unmount it, and mount it with 'rw'");
  }
  for (const std::string& option : call.arguments.subspan(1)) {
    if (std::ranges::count(context.options.fixed, option) > 0) continue;
    return Error(EINVAL,
                 fmt::format("a remount cannot change option '{}'; unmount it first", option));
  }
  return {};
}

Status follow_remount(fuse::Context& context, const ControlCall& call) {
  context.dirsync =
      fuse::wants_dirsync(call.arguments) || fuse::wants_dirsync(context.options.fixed);
  return context.fs.sync(kRootIno);
}

}  // namespace

std::vector<ControlCommand> filesystem_commands(fuse::Context& context, Snapshots* snapshots,
                                                const Reporter& report) {
  return {
      {"stats",
       [&context, report](const ControlCall& call) { return send_stats(context, report, call); }},
      {"snapshot", [=](const ControlCall& call) { return manage_snapshots(snapshots, call); }},
      {"sync", [&](const ControlCall&) { return context.fs.sync(kRootIno); }},
      {"may-remount", [&](const ControlCall& call) { return check_remount(context, call); }},
      {"remounted", [&](const ControlCall& call) { return follow_remount(context, call); }},
      {"forget", [&](const ControlCall& call) { return drop_cached(context, call); }},
  };
}

}  // namespace bigdir::server
