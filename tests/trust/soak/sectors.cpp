#include "trust/soak/sectors.h"

#include <fmt/core.h>

#include <random>

#include "fs/volume/rig/sample.h"
#include "support/fake_environment.h"
#include "support/log_capture.h"

namespace bigdir::test {
namespace {

constexpr int kSectorFiles = 3000;
const VolumeOptions kShipped{.tuning = {.threads = false}};

std::string sector_file_name(int file) { return fmt::format("{:x}", file * 0x9e3779b97f4a7c15); }
std::string sector_file_contents(int file) { return noise(file, file % 4 == 0 ? 600 : 0); }

struct SoundVolume {
  std::shared_ptr<SimDisk> disk;
  std::vector<Attr> attributes;
  std::vector<uint64_t> starts;   // Of each file's data.
  std::vector<uint64_t> sectors;  // Those that hold anything.
};

Result<SoundVolume> make_sound_volume() {
  FakeEnvironment environment;
  SoundVolume volume{TRY(make_sim_volume({}, environment))};
  const OpenVolume open = TRY(open_sim_volume(*volume.disk, kShipped, environment));
  for (int i = 0; i < kSectorFiles; ++i) {
    if (i == kSectorFiles / 3) TRY(open.volume->snapshots().create("early"));
    if (i == kSectorFiles / 6 * 5) TRY(open.volume->snapshots().create("late"));
    const Ino ino = TRY(add_file(*open.fs, kRootIno, sector_file_name(i), sector_file_contents(i)));
    volume.attributes.push_back(TRY(open.fs->get_attr(ino)));
  }
  TRY(open.fs->sync(kRootIno));
  const std::string bytes = volume.disk->contents();
  for (int i = 0; i < kSectorFiles; ++i)
    volume.starts.push_back(bytes.find(sector_file_contents(i)));
  for (uint64_t at = bytes.find_first_not_of('\0'); at != std::string::npos;
       at = bytes.find_first_not_of('\0', volume.sectors.back() + kSectorBytes)) {
    volume.sectors.push_back(at - at % kSectorBytes);
  }
  return volume;
}

}  // namespace

Result<Stats> soak_sector(uint64_t seed) {
  constexpr uint64_t kHeaderBytes = 8;
  static const SoundVolume sound = make_sound_volume().take();
  const LogCapture log;
  FakeEnvironment environment;
  std::mt19937_64 random(seed);
  const uint64_t sector = sound.sectors[random() % sound.sectors.size()];
  const std::shared_ptr<SimDisk> disk = sound.disk->crash(seed);
  disk->destroy_sector(sector, /*gives_errors=*/random() % 2 == 0);

  const OpenVolume open = TRY(open_sim_volume(*disk, kShipped, environment));
  uint64_t lost = 0;
  for (int i = 0; i < kSectorFiles; ++i) {
    const Attr attr = TRY(open.fs->lookup({}, kRootIno, sector_file_name(i)));
    if (attr != sound.attributes[i]) return Error(EINVAL, "wrong attributes");
    std::string read(attr.size, '?');
    const bool is_read = open.fs->read(attr.ino, 0, read).ok();
    const bool was_hit = sound.starts[i] < sector + kSectorBytes + kHeaderBytes &&
                         sector < sound.starts[i] + attr.size;
    if (is_read ? read != sector_file_contents(i) : !was_hit) return Error(EINVAL, "wrong data");
    lost += is_read ? 0 : 1;
  }
  TRY(add_file(*open.fs, kRootIno, "new", "contents"));
  TRY(open.volume->maintenance().mend());
  TRY(open.fs->close());
  uint64_t named = 0;
  for (const Problem& problem : TRY(check_sim_volume(*disk)).problems) {
    if (problem.path.empty()) return Error(EINVAL, problem.message);
    named += problem.snapshot.empty() ? 1 : 0;
  }
  if (named != lost) return Error(EINVAL, "check names other files than were lost");
  return Stats{{"trials", 1}, {"files_lost", lost}};
}

}  // namespace bigdir::test
