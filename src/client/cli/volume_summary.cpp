#include "client/cli/volume_summary.h"

#include "engine/engine.h"
#include "fs/source/volumes.h"

namespace bigdir::cli {

Result<VolumeSummary> VolumeSummary::of(const Source& source) {
  const SourceOptions options{.read_only = true};
  std::unique_ptr<Backend> opened = TRY(open_backend(source, options, OpenMode::kRead));
  Backend& backend = *opened;
  const std::unique_ptr<Volume> volume = TRY(
      open_volume(std::move(opened), TRY(volume_options(source, options)), Environment::system()));
  const Superblock superblock = TRY(decode_superblock(TRY(backend.read_superblock())));
  const Usage usage = TRY(volume->usage());

  VolumeSummary summary{.format = superblock.version,
                        .is_compressed = superblock.codec() != Codec::kNone,
                        .cap_bytes = superblock.cap_bytes,
                        .inodes = usage.inodes - usage.free_inodes,
                        .stored_bytes = usage.total_bytes,
                        .snapshots = volume->engine().snapshots().size()};
  TRY(volume->view([&](ReadTransaction& tx) -> Status {
    summary.has_space_to_free = TRY(tx.next_orphan(kNoIno)) != kNoIno;
    return {};
  }));
  if (struct stat status{}; !source.in_bucket() && ::stat(source.location.c_str(), &status) == 0) {
    summary.stored_bytes = status.st_blocks * 512;
  }
  TRY(volume->close());
  return summary;
}

}  // namespace bigdir::cli
