#include "trust/harness/backups.h"

#include "engine/copy.h"
#include "fs/volume/rig/sim_volume.h"
#include "support/fake_environment.h"
#include "trust/harness/digest.h"

namespace bigdir::test {
namespace {

Result<uint64_t> digest_if_sound(SimDisk& disk) {
  FakeEnvironment environment;
  TRY(verify_sim_volume(disk));
  return digest_of(*TRY(open_sim_volume(disk, {.read_only = true}, environment)).fs);
}

}  // namespace

Status make_backup(SimDisk& source, SimDisk& blank) {
  FakeEnvironment environment;
  blank.is_encrypted = source.is_encrypted;
  return copy_volume(*TRY(read_sim_backend(source)), *TRY(create_sim_backend(blank, environment)),
                     environment);
}

Status update_backup(SimDisk& source, SimDisk& backup, uint64_t seed) {
  FakeEnvironment environment(seed);
  const uint64_t earlier = TRY(digest_if_sound(backup));
  const uint64_t later = TRY(digest_if_sound(source));
  std::vector<std::shared_ptr<SimDisk>> images;
  backup.set_hook([&](DiskOp op) {
    if (op != DiskOp::kRead) images.push_back(backup.crash(seed + images.size()));
    return Status();
  });
  const auto update = [&]() -> Status {
    return update_copy(*TRY(read_sim_backend(source)),
                       *TRY(open_sim_backend(backup, OpenMode::kWrite, environment)), environment);
  };
  const Status updated = update();
  backup.set_hook(nullptr);
  TRY(updated);
  if (TRY(digest_if_sound(backup)) != later) return Error(EINVAL, "the backup is not up to date");

  for (const std::shared_ptr<SimDisk>& image : images) {
    const Result<uint64_t> found = digest_if_sound(*image);
    if (!found.ok()) return found.error().within("the backup, after a crash");
    if (*found != earlier && *found != later)
      return Error(EINVAL, "a crash left the backup in neither state");
  }
  return {};
}

}  // namespace bigdir::test
