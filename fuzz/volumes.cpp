// Targets that need a disk.

#include <algorithm>

#include "base/hash.h"
#include "engine/backend/file/file_backend.h"
#include "engine/copy.h"
#include "engine/engine.h"
#include "engine/recovery.h"
#include "engine/usage_records.h"
#include "fs/local_filesystem.h"
#include "fs/posix/notes.h"
#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "fs/volume/diff.h"
#include "fs/volume/restore.h"
#include "fs/volume/rig/sample.h"
#include "fuzz/targets.h"
#include "support/fake_environment.h"

namespace bigdir::fuzz {
namespace {

using namespace std::chrono_literals;

// A byte for the superblock's length, the superblock, and the start of the first segment.
void fuzz_log(std::string_view input) {
  Decoder in(input);
  const std::string_view superblock = in.bytes(in.byte());
  std::string segment(in.rest().substr(0, kMinSegmentBytes));
  segment.resize(round_up(segment.size(), kSectorBytes));
  const auto backend = create_disk_backend(std::make_shared<test::SimDisk>()->open(), "sim").take();
  backend->format(kMinSegmentBytes);
  backend->write_superblock(superblock).take();
  backend->write({0, 1}, 0, segment).take();
  test::FakeEnvironment environment;
  EngineContext context(*backend, {.read_only = true, .tolerate_damage = input.size() % 2 == 0},
                        environment);
  if (!recover(context).ok()) return;
  std::optional<Key> last;
  (void)kv::run(context, kv::LockMode::kShared, [&](kv::ReadTransaction& tx) {
    last.reset();
    return tx.scan({}, [&](Key key, std::string_view /*value*/) -> Result<bool> {
      CHECK(!last || *last < key);
      last = key;
      return true;
    });
  });
}

Seeds log_seeds() {
  std::string segment;
  const auto append = [&](BlockKind kind, Key owner, const std::string& payload) {
    const size_t start = segment.size();
    encode_block({kind, owner, payload}, Codec::kNone, nullptr, segment);
    return Pointer{{0, 1},
                   static_cast<uint32_t>(start),
                   static_cast<uint32_t>(segment.size() - start),
                   checksum(segment.substr(start))};
  };
  Superblock superblock{.next_serial = 2};
  NodeBuilder usage_table;
  usage_table.add(segment_key(0), encode_segment({.serial = 1, .length = 1000}, nullptr));
  usage_table.add(snapshot_key(Generation{1}), encode_snapshot({.name = "name"}));
  superblock.checkpoint.usage_table =
      append(BlockKind::kUsageNode, {}, usage_table.take(0, SIZE_MAX));
  const std::string page(encoded(append(BlockKind::kPage, {}, "page")).view());
  using enum LogRecord::Op;
  for (const LogRecord& record : {LogRecord{kInsert, {1, 1}, "a"}, LogRecord{kErase, {1, 2}},
                                  LogRecord{kPut, Key::of(kPageKind, 1, 0), page},
                                  LogRecord{kEraseRange, {1, 3}, "", {2, 0}}}) {
    std::string payload(encoded(superblock.log.last).view());
    payload.append(record.header().view()).append(record.value);
    superblock.log.last = append(BlockKind::kLog, {0, superblock.log.end++}, payload);
  }
  const std::string stored = encode_superblock(superblock);
  return {static_cast<char>(stored.size()) + stored + segment};
}

// Uses every file in every way, whatever fails.
class Rummage {
 public:
  explicit Rummage(Filesystem& fs) : fs_(fs) {}

  void directory(Ino dir) {
    (void)test::add_file(fs_, dir, "new", "contents");
    for (const std::string& name : names_in(dir)) {
      const Result<Attr> child = fs_.lookup({}, dir, name);
      CHECK(++visits_ < kMaxVisits);
      if (child.ok()) inode(*child);
      if (visits_ % 3 == 0) (void)fs_.rename({}, {dir, name, last_directory_, "new"});
      if (visits_ % 4 != 0 && !fs_.unlink({}, dir, name).ok()) (void)fs_.rmdir({}, dir, name);
      if (child.ok()) fs_.forget(child->ino, 1);
    }
  }

 private:
  // Far more than the sample has, even with some of its directories reached twice.
  static constexpr int kMaxVisits = 20'000;

  std::vector<std::string> names_in(Ino dir) {
    std::vector<std::string> names;
    const auto take = [&](const ListedEntry& entry) {
      return names.emplace_back(entry.name), true;
    };
    const Result<std::unique_ptr<Listing>> listing = fs_.open_dir({}, dir);
    if (listing.ok()) (void)(*listing)->read(kDotDotPosition, Detail::kAttributes, take);
    std::ranges::reverse(names);
    return names;
  }

  void inode(const Attr& attr) {
    (void)fs_.set_xattr({}, attr.ino, "user.short", "other", XattrMode::kReplace);
    if (attr.is_directory()) return directory(last_directory_ = attr.ino);
    (void)fs_.read_link(attr.ino);
    (void)fs_.read(attr.ino, 0, buffer_);
    (void)fs_.seek(attr.ino, 1, Seek::kHole);
    if (attr.size < 100) return;
    (void)fs_.write({}, attr.ino, attr.size / 2, "middle");
    (void)fs_.set_attr({}, attr.ino, {.size = attr.size / 3});
  }

  Filesystem& fs_;
  std::string buffer_ = std::string(128 * kKiB, '\0');
  Ino last_directory_ = kRootIno;
  int visits_ = 0;
};

struct Sample {
  std::string contents;
  std::vector<uint64_t> offsets;
  bool is_encrypted;

  explicit Sample(const std::shared_ptr<test::SimDisk>& disk)
      : contents(disk->contents()),
        offsets(disk->telling_offsets()),
        is_encrypted(disk->is_encrypted) {}
};

// With extents and a quota. As format 1 leaves a volume, it has no twins and is yet to be counted.
Result<std::shared_ptr<test::SimDisk>> make_uncounted_sample() {
  test::FakeEnvironment environment;
  const std::shared_ptr<test::SimDisk> disk = TRY(test::make_sim_volume(
      {.compress = true, .segment_bytes = 4 * kMinSegmentBytes}, environment));
  VolumeOptions options = test::tiny_options();
  options.tuning.mirrors_metadata = false;
  options.tuning.min_segment_bytes_for_extents = 0;
  const test::OpenVolume open = TRY(test::open_sim_volume(*disk, options, environment));
  const Ino deep = TRY(test::add_directory(*open.fs, kRootIno, "deep"));
  const Ino large =
      TRY(test::add_file(*open.fs, deep, "large", std::string(3 * kExtentBytes, 'x')));
  TRY(open.fs->link(Caller().counting_lookups(false), large, {kRootIno, "linked"}));
  TRY(open.fs->set_quota({}, deep, {.bytes = kMiB}));
  TRY(open.volume->snapshots().create(test::kSampleSnapshot));
  TRY(open.fs->write({}, large, kExtentBytes + 1, "split"));
  TRY(open.volume->update([](WriteTransaction& tx) -> Status {
    TRY(tx.admit({}))->put_note(posix::note_key(posix::NoteList::kCounted), {});
    return {};
  }));
  TRY(open.fs->close());
  return disk;
}

// A byte that chooses a sample volume, then changes to it: two bytes for a place and one to add.
std::shared_ptr<test::SimDisk> altered_sample(std::string_view input) {
  static const Sample kSamples[] = {
      Sample(*test::make_sample_volume(test::Ending::kClosed)),
      Sample(*test::make_sample_volume(test::Ending::kKilled)),
      Sample(*test::make_sample_volume(test::Ending::kKilled, /*compress=*/false, /*mirrors=*/true,
                                       /*encrypts=*/true)),
      Sample(*make_uncounted_sample())};
  Decoder in(input);
  const Sample& sample = kSamples[in.byte() % std::size(kSamples)];
  std::string contents = sample.contents;
  while (in.remaining() >= 3) {
    char& byte = contents[sample.offsets[in.fixed(2) % sample.offsets.size()]];
    byte = static_cast<char>(byte + in.byte());
  }
  std::shared_ptr<test::SimDisk> disk = test::SimDisk::holding(std::move(contents));
  disk->is_encrypted = sample.is_encrypted;
  return disk;
}

// Makes a copy, or updates the one that there is.
void back_up(test::SimDisk& disk, test::SimDisk& backup, Environment& environment) {
  const auto source = test::read_sim_backend(disk);
  if (!source.ok()) return;
  if (const auto copy = test::open_sim_backend(backup, OpenMode::kWrite, environment); copy.ok()) {
    (void)update_copy(**source, **copy, environment);
  } else if (const auto blank = test::create_sim_backend(backup, environment); blank.ok()) {
    (void)copy_volume(**source, **blank, environment);
  }
}

void fuzz_volume(std::string_view input) {
  const std::shared_ptr<test::SimDisk> disk = altered_sample(input);
  disk->set_capacity(64 * kMiB);
  test::FakeEnvironment environment;
  const Result<Report> before = test::check_sim_volume(*disk);
  const bool was_sound = before.ok() && before->problem_count == 0;
  if (before.ok() && !was_sound) {
    const auto copy =
        open_posix(open_memory({}, environment), {.xattrs = true}, environment).take();
    CHECK(salvage_volume(**test::read_sim_backend(*disk), *copy).ok());
  }

  VolumeOptions options = test::tiny_options();
  options.tuning.cache_bytes = kMiB;
  if (const auto backend = test::read_sim_backend(*disk); backend.ok()) {
    (void)diff_volume(**backend, test::kSampleSnapshot, "", options, environment,
                      [](const PathChange& /*change*/) { return Status(); });
  }
  const auto backup = std::make_shared<test::SimDisk>();
  backup->set_capacity(64 * kMiB);
  backup->is_encrypted = disk->is_encrypted;
  back_up(*disk, *backup, environment);
  const bool rolls_back = input.size() % 3 != 1;
  if (auto backend = test::open_sim_backend(*disk, OpenMode::kWrite, environment);
      backend.ok() && rolls_back) {
    const char* const path = input.size() % 3 == 2 ? "/" : input.size() % 2 == 0 ? "deep" : "many";
    (void)roll_back_path(backend.take(), options, test::kSampleSnapshot, path, environment);
  }
  const Result<test::OpenVolume> open = test::open_sim_volume(*disk, options, environment);
  if (!open.ok()) return;
  (void)open->volume->engine().writer()->mend();
  (void)open->fs->reclaim([](uint64_t /*files*/) { return Status(); });
  (void)open->fs->set_quota({}, kRootIno, {.bytes = kGiB});
  Rummage(*open->fs).directory(kRootIno);
  (void)open->fs->disk_usage({}, kRootIno);
  (void)open->fs->list_quotas({}, kRootIno);
  (void)open->volume->engine().writer()->create_snapshot("later");
  (void)open->volume->engine().writer()->delete_snapshot(test::kSampleSnapshot);
  environment.sleep(10s);
  open->volume->run_background_work();
  (void)open->volume->engine().writer()->compact([](uint64_t /*moved_bytes*/) { return true; });
  const Status closed = open->fs->close();
  back_up(*disk, *backup, environment);
  // What passes the check must be fit for use. It does not go through a snapshot's records.
  if (was_sound && !rolls_back) CHECK(closed.ok() && test::verify_sim_volume(*disk).ok());
}

Seeds volume_seeds() { return {"0abc", "1abc-", "2abc", "3abc--"}; }

}  // namespace

const Target kLog{"log", fuzz_log, log_seeds};
const Target kVolume{"volume", fuzz_volume, volume_seeds};

}  // namespace bigdir::fuzz
