#include "client/cli/live_volume.h"

#include <filesystem>

#include "engine/backend/forwarding_backend.h"
#include "engine/superblock.h"
#include "fs/source/volumes.h"
#include "server/control/client.h"
#include "server/mountpoint.h"

namespace bigdir::cli {
namespace {

// Shows the state that a server holds, for as long as it does.
class HeldBackend final : public ForwardingBackend {
 public:
  HeldBackend(std::unique_ptr<Backend> stored, ControlClient holder, std::string superblock)
      : ForwardingBackend(*stored),
        stored_(std::move(stored)),
        holder_(std::move(holder)),
        superblock_(std::move(superblock)) {}

  // Waits for the server to let go, so that what follows finds the space free.
  ~HeldBackend() override {
    if (holder_.socket().send_status({}).ok()) (void)holder_.socket().ready(kNoticeTime);
  }

  Result<std::string> read_superblock() override { return superblock_; }

  Status read(SegmentId segment, uint64_t offset, std::span<char> into) override {
    Status status = inner().read(segment, offset, into);
    if (!holder_.socket().ready(Duration::zero())) return status;
    return Error(Error::kStale, "it was unmounted while it was being read");
  }

 private:
  const std::unique_ptr<Backend> stored_;
  const ControlClient holder_;
  const std::string superblock_;
};

// The name in the mount table may lead to another volume by now, or for this process.
Status check_same_volume(std::string_view held_bytes, Backend& stored) {
  const Superblock held = TRY(decode_superblock(held_bytes));
  const Superblock found = TRY(decode_superblock(TRY(stored.read_superblock())));
  if (found.uuid == held.uuid && !found.closed_cleanly &&
      found.checkpoint.generation >= held.checkpoint.generation) {
    return {};
  }
  return Error(ESTALE, "it is not the volume that is mounted");
}

}  // namespace

std::optional<std::string> mountpoint_of(const Source& source) {
  if (source.kind == SourceKind::kDirectory) return source.name;
  const Result<std::vector<MountEntry>> table = read_mount_table();
  // An s3:// address in the table may be that of another service.
  if (source.kind != SourceKind::kVolume || source.in_bucket() || !table.ok()) return {};
  for (const MountEntry& mount : *table) {
    std::error_code ignored;
    if (mount.type == server::kMountType && mount.option("rw") && mount.source.starts_with('/') &&
        std::filesystem::equivalent(mount.source, source.location, ignored) &&
        !server::is_dead(mount.mountpoint)) {
      return mount.mountpoint;
    }
  }
  return {};
}

Result<LiveVolume> find_volume(const std::string& name) {
  LiveVolume volume{TRY(parse_source(name))};
  if (const std::optional<std::string> mountpoint = mountpoint_of(volume.source)) {
    const Result<MountedPath> mounted = server::find_bigdir_mount(*mountpoint);
    if (!mounted.ok()) return Error(EINVAL, name + ": not a volume");
    volume.mount = mounted->mount;
    if (volume.source.kind == SourceKind::kDirectory)
      volume.source = TRY(parse_source(volume.mount->source));
  }
  if (volume.source.kind != SourceKind::kVolume) return Error(EINVAL, name + ": not a volume");
  if (!volume.source.in_bucket() && !TRY(source_exists(volume.source, {})))
    return Error(ENOENT, volume.source.name + ": no such volume; 'bigdir create' makes one");
  return volume;
}

Result<std::unique_ptr<Backend>> open_for_reading(const LiveVolume& volume,
                                                  const SourceOptions& options) {
  if (!volume.mount) return open_backend(volume.source, options, OpenMode::kRead);
  const std::string& mountpoint = volume.mount->mountpoint;
  Result<ControlClient> holder = ControlClient::connect(*volume.mount);
  if (!holder.ok()) return holder.error().within(mountpoint);
  TRY(holder->start({"hold"}));
  std::string reply;
  const Result<bool> is_held = holder->socket().receive(reply);
  if (is_held.code() == EROFS) return open_backend(volume.source, options, OpenMode::kRead);
  if (!is_held.ok()) return is_held.error().within(mountpoint);

  std::string superblock = TRY(decode_words(reply)).front();
  std::unique_ptr<Backend> stored = TRY(open_backend(volume.source, options, OpenMode::kSnapshot));
  TRY(stored->named(check_same_volume(superblock, *stored)));
  return std::make_unique<HeldBackend>(std::move(stored), holder.take(), std::move(superblock));
}

}  // namespace bigdir::cli
