#include <absl/time/time.h>
#include <fmt/core.h>

#include "base/size.h"
#include "client/cli/json.h"
#include "client/cli/live_volume.h"
#include "client/cli/verb.h"
#include "fs/source/administration.h"

namespace bigdir::cli {
namespace {

std::string summary_json(const VolumeSummary& volume) {
  JsonArray clones;
  for (const CloneSummary& clone : volume.clones) {
    clones.emplace_back(JsonObject{{"id", clone.id},
                                   {"location", clone.location},
                                   {"created", clone.created.seconds},
                                   {"merged", clone.is_merged}});
  }
  return json_line(
      JsonObject{{"inodes", volume.inodes},
                 {"stored_bytes", volume.stored_bytes},
                 {"cap_bytes", volume.cap_bytes == 0 ? Json() : volume.cap_bytes},
                 {"compressed", volume.is_compressed},
                 {"encrypted", volume.is_encrypted},
                 {"snapshots", volume.snapshots},
                 {"space_to_free", volume.has_space_to_free},
                 {"format", volume.format},
                 {"parent", volume.parent.empty() ? Json() : Json(std::string_view(volume.parent))},
                 {"clones", std::move(clones)}});
}

std::string summary_text(const VolumeSummary& volume) {
  return fmt::format(
      "inodes       {}{}\nstored       {}\ncap          {}\ncompression  {}\nencryption   "
      "{}\nsnapshots    {}\n"
      "format       {}\n",
      volume.inodes,
      volume.has_space_to_free ? ", with removed ones that a mount or 'bigdir compact' frees" : "",
      format_size(volume.stored_bytes),
      volume.cap_bytes == 0 ? "none" : format_size(volume.cap_bytes),
      volume.is_compressed ? "zstd" : "none", volume.is_encrypted ? "XChaCha20-Poly1305" : "none",
      volume.snapshots, volume.format);
}

std::string family_text(const VolumeSummary& volume) {
  std::string text = volume.parent.empty() ? "" : "parent       " + one_line(volume.parent) + "\n";
  for (const CloneSummary& clone : volume.clones) {
    const std::string time = absl::FormatTime(
        "%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(clone.created.seconds), absl::UTCTimeZone());
    text += fmt::format("clone        {} {} {}{}\n", clone.id, time, one_line(clone.location),
                        clone.is_merged ? " (merged)" : "");
  }
  return text;
}

}  // namespace

Status info_verb(Invocation& call) {
  std::string volume;
  bool json = false;
  TRY(call.parse({.parameters = {{"VOLUME", &volume, kLiveVolumeHelp},
                                 {"--json", &json, "Print one JSON object"}},
                  .notes = "For the counters of a mount, see 'bigdir stats'.",
                  .example = "bigdir info data.bigdir"}));
  const LiveVolume found = TRY(find_volume(volume));
  const VolumeSummary summary = TRY(summarize_volume(found.source, TRY(open_for_reading(found))));
  call.console.print(json ? summary_json(summary) : summary_text(summary) + family_text(summary));
  return {};
}

}  // namespace bigdir::cli
