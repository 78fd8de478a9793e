#include <fmt/core.h>

#include <ctime>
#include <thread>

#include "base/text.h"
#include "client/cli/job.h"
#include "client/cli/json.h"
#include "client/cli/mount_stats.h"
#include "client/cli/prometheus.h"
#include "client/cli/stats_format.h"
#include "server/mountpoint.h"

namespace bigdir::cli {
namespace {

std::string format_rates_json(Time now, std::string_view health, const Stats& rates) {
  JsonObject fields;
  for (const auto& [name, rate] : rates) fields.push_back({name, rate});
  return json_line(JsonObject{{"time", now.seconds}, {"health", health}, {"rates", fields}});
}

std::string format_rates_heading(Time now, std::string_view health) {
  const time_t seconds = now.seconds;
  tm parts{};
  ::localtime_r(&seconds, &parts);
  return fmt::format("{:02}:{:02}:{:02}  {}\n", parts.tm_hour, parts.tm_min, parts.tm_sec, health);
}

Status watch_rates(Job& job, const MountEntry& mount, Duration interval, bool json) {
  constexpr std::string_view kClearScreen = "\x1b[H\x1b[2J";
  Environment& world = Environment::system();
  Stats before = TRY(fetch_stats(mount));
  for (Duration then = world.uptime();;) {
    for (Duration left; (left = then + interval - world.uptime()) > Duration::zero();) {
      std::this_thread::sleep_for(std::min<Duration>(left, kInterruptPollGap));
      TRY(Interruption::check());
    }
    Stats after = TRY(fetch_stats(mount));
    const Duration now = world.uptime();
    const std::chrono::duration<double> passed = now - std::exchange(then, now);
    const Stats rates = rates_between(before, after, passed.count());
    if (json) {
      TRY(job.print(format_rates_json(world.now(), health_of(after), rates)));
    } else {
      if (job.prints_to_terminal()) TRY(job.print_bytes(kClearScreen));
      TRY(job.print(format_rates_heading(world.now(), health_of(after)) + format_rates(rates)));
    }
    TRY(job.flush());
    before = std::move(after);
  }
}

}  // namespace

Status stats_verb(Invocation& call) {
  std::string mountpoint;
  bool json = false;
  bool prometheus = false;
  bool watches = false;
  std::optional<std::string> interval;
  TRY(call.parse(
      {.parameters = {{"MOUNTPOINT", &mountpoint, "Where it is mounted"},
                      {"--json", &json, "Print one JSON object of names and numbers"},
                      {"--prometheus", &prometheus, "Print Prometheus's exposition format"},
                      {"--watch", &watches, "Show health and rates until Ctrl-C"},
                      {"--interval", &interval, "For --watch; by default 1", "SECONDS"}},
       .notes = "Counts start at the mount. Times are those spent in the server, and what the\n"
                "kernel answers from its own cache is not counted.",
       .example = "bigdir stats mnt --json",
       .opens_volumes = false}));
  if (prometheus && (json || watches)) {
    return call.usage_error("--prometheus goes with neither --json nor --watch");
  }
  if (interval && !watches) return call.usage_error("--interval is for --watch");
  const std::chrono::duration<double> seconds(
      parse_number<double>(interval.value_or("1")).value_or(0));
  if (!(seconds.count() >= 0.01 && seconds.count() <= 86400)) {
    return call.usage_error("--interval needs a number of seconds from 0.01 to 86400");
  }

  const MountEntry mount = TRY(server::find_bigdir_mount(mountpoint)).mount;
  if (watches) {
    return Job::run(call, PlaceUse::kRead, [&](Job& job) {
      return with_name(mountpoint,
                       watch_rates(job, mount, std::chrono::ceil<Duration>(seconds), json));
    });
  }
  const Stats stats = TRY(with_name(mountpoint, fetch_stats(mount)));
  call.console.print(prometheus ? format_prometheus(stats, mount)
                     : json     ? format_stats_json(stats)
                                : format_stats_text(stats));
  return {};
}

}  // namespace bigdir::cli
