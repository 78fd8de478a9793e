#include "server/commands.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/machine.h"

namespace bigdir::server {
namespace {

// A mounted directory asks its source, which may hang. Monitoring must not.
Result<Usage> usage_without_hanging(Filesystem& fs) {
  constexpr std::chrono::seconds kPatience{2};
  const Duration deadline = Environment::system().uptime() + kPatience;
  const InterruptScope scope([&] {
    return Environment::system().uptime() < deadline ? Status() : Error(Error::kTimedOut);
  });
  return fs.usage();
}

// Sums up, in the same terms for every source, what its own figures say.
void report_health(const Traits& traits, bool source_answers, Stats& stats) {
  const auto is_set = [&](const char* name) { return stats.contains(name) && stats[name] != 0; };
  const std::pair<const char*, bool> findings[] = {
      {"health.read_only", traits.read_only || is_set("commit.failed")},
      {"health.failed", is_set("commit.failed")},
      {"health.outage", is_set("commit.outage_us") || !source_answers},
      {"health.damaged", is_set("backend.damaged_blocks") || is_set("backend.damaged_roots")}};
  for (const auto& [name, holds] : findings) stats[name] = holds ? 1 : 0;
}

Status send_stats(fuse::Context& context, const Reporter& report, const ControlCall& call) {
  Stats stats;
  context.fs.report(stats);
  context.latencies.report(stats);
  context.kernel_inodes.report(stats);
  context.advisor.report(stats);
  context.delegations.report(stats);
  report(stats);
  if (const Result<ResidentMemory> memory = resident_memory(); memory.ok()) {
    stats["server.resident_bytes"] = memory->bytes;
    stats["server.peak_resident_bytes"] = memory->peak_bytes;
  }
  stats["server.pid"] = ::getpid();
  stats["kernel.protocol_minor"] = context.protocol_minor;
  stats["kernel.open_directories"] = context.directories.size();
  if (context.traits.opens_files) stats["kernel.open_files"] = context.files.size();
  const Result<Usage> usage = usage_without_hanging(context.fs);
  report_health(context.traits, usage.ok(), stats);
  if (usage.ok()) {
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
  if (words.size() != 1 || (words[0] != "list" && words[0] != "measure")) return Error(EINVAL);
  for (const auto& [name, created, bytes] :
       TRY(words[0] == "list" ? snapshots->list() : snapshots->measure())) {
    TRY(call.output({name, std::to_string(created.seconds), bytes ? std::to_string(*bytes) : ""}));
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
