#include "base/text.h"
#include "client/cli/stats_format.h"
#include "client/cli/verb.h"
#include "server/control/client.h"
#include "server/mountpoint.h"

namespace bigdir::cli {

Status stats_verb(Invocation& call) {
  std::string mountpoint;
  bool json = false;
  TRY(call.parse(
      {.parameters = {{"MOUNTPOINT", &mountpoint, "Where it is mounted"},
                      {"--json", &json, "Print one JSON object of names and numbers"}},
       .notes = "Counts start at the mount. Times are those spent in the server, and what the\n"
                "kernel answers from its own cache is not counted.",
       .example = "bigdir stats mnt --json"}));
  Stats stats;
  const auto add = [&](std::span<const std::string> words) {
    if (words.size() >= 2) stats[words[0]] = parse_number<uint64_t>(words[1]).value_or(0);
  };
  const MountEntry mount = TRY(server::find_bigdir_mount(mountpoint)).mount;
  TRY(with_name(mountpoint, ControlClient::call_once(mount, {"stats"}, add)));
  call.console.print(json ? format_stats_json(stats) : format_stats_text(stats));
  return {};
}

}  // namespace bigdir::cli
