#include "fs/volume/rig/sample.h"

#include <fmt/core.h>

#include "base/hash.h"
#include "base/text.h"
#include "engine/engine.h"
#include "support/fake_environment.h"

namespace bigdir::test {
namespace {

constexpr int kManyFiles = 60;

Result<Ino> add_inode(Filesystem& fs, Ino dir, std::string_view name, const NewInode& what) {
  const Ino ino = TRY(fs.make(Caller::checked(1000, 100), {dir, name}, what)).ino;
  fs.forget(ino, 1);
  return ino;
}

Status add_sample_files(Filesystem& fs) {
  TRY(add_file(fs, kRootIno, "data", noise(1, 9000)));
  const Ino sparse = TRY(add_file(fs, kRootIno, "sparse", std::string(3000, 's')));
  TRY(fs.write({}, sparse, 20 * kPageBytes + 5, "far"));
  TRY(fs.set_attr({}, sparse,
                  {.size = 30 * kPageBytes, .atime = Time{-5, 6}, .mtime = Time{7, 8}}));
  const Ino tagged = TRY(add_file(fs, kRootIno, "tagged"));
  TRY(fs.set_xattr({}, tagged, "user.long", std::string(2500, '\0'), XattrMode::kSet));
  TRY(fs.set_xattr({}, tagged, "user.short", "value", XattrMode::kSet));
  TRY(add_inode(fs, kRootIno, "soft", {.mode = S_IFLNK, .symlink_target = "deep/er"}));
  TRY(add_inode(fs, kRootIno, "fifo", {.mode = S_IFIFO | 0600}));
  TRY(add_inode(fs, kRootIno, "device", {.mode = S_IFCHR | 0640, .device = 0x103}));
  const Ino deeper = TRY(add_directory(fs, TRY(add_directory(fs, kRootIno, "deep")), "er"));
  const Ino linked = TRY(add_file(fs, deeper, "linked", "two names"));
  fs.forget(TRY(fs.link({}, linked, {kRootIno, "linked"})).ino, 1);
  const Ino many = TRY(add_directory(fs, kRootIno, "many"));
  for (int i = 0; i < kManyFiles; ++i) {
    TRY(add_file(fs, many, fmt::format("file-{}", i), noise(i, i % 3 * 20)));
  }
  return {};
}

}  // namespace

Result<Ino> add_file(Filesystem& fs, Ino dir, std::string_view name, std::string_view contents) {
  const Ino ino = TRY(add_inode(fs, dir, name, {.mode = S_IFREG | 0644}));
  TRY(fs.write({}, ino, 0, contents));
  return ino;
}

Result<Ino> add_directory(Filesystem& fs, Ino dir, std::string_view name) {
  return add_inode(fs, dir, name, {.mode = S_IFDIR | 0755});
}

Result<Ino> ino_at(Filesystem& fs, std::string_view path) {
  Ino ino = kRootIno;
  for (const std::string_view name : split(path, '/')) {
    ino = TRY(fs.lookup({}, ino, name)).ino;
    fs.forget(ino, 1);
  }
  return ino;
}

std::string noise(uint64_t seed, size_t length) {
  std::string bytes;
  bytes.reserve(length + sizeof seed);
  while (bytes.size() < length) {
    seed = keyed_hash("noise", seed);
    bytes.append(reinterpret_cast<const char*>(&seed), sizeof seed);
  }
  bytes.resize(length);
  return bytes;
}

Result<std::shared_ptr<SimDisk>> make_sample_volume(Ending ending, bool compress, bool mirrors,
                                                    bool encrypts) {
  FakeEnvironment environment;
  const auto disk = std::make_shared<SimDisk>();
  disk->is_encrypted = encrypts;
  TRY(format_sim_volume(*disk, {.compress = compress, .segment_bytes = kMinSegmentBytes},
                        environment));
  VolumeOptions options = tiny_options();
  options.tuning.mirrors_metadata = mirrors;
  options.tuning.memtable_bytes = kMiB;
  options.tuning.max_table_names = 16;
  options.tuning.min_run_names = 16;
  const OpenVolume open = TRY(open_sim_volume(*disk, options, environment));
  Filesystem& fs = *open.fs;
  TRY(add_sample_files(fs));
  open.volume->run_background_work();
  TRY(open.volume->engine().writer()->create_snapshot(kSampleSnapshot));

  const Ino data = TRY(ino_at(fs, "data"));
  TRY(fs.write({}, data, 10, "changed"));
  TRY(fs.unlink({}, TRY(ino_at(fs, "many")), "file-1"));
  TRY(open.volume->engine().writer()->checkpoint());

  TRY(fs.set_attr({}, data, {.size = 8000}));
  TRY(add_file(fs, kRootIno, "orphan", "still open"));
  TRY(fs.lookup({}, kRootIno, "orphan"));
  TRY(fs.unlink({}, kRootIno, "orphan"));
  TRY(fs.rename({}, {kRootIno, "fifo", kRootIno, "pipe"}));
  TRY(ending == Ending::kClosed ? fs.close() : fs.sync(kRootIno));
  return disk;
}

}  // namespace bigdir::test
