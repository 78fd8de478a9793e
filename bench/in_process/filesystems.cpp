// Workloads on bigdir's Filesystem interface, which is what the library and the mount call.

#include <unistd.h>

#include <list>

#include "base/machine.h"
#include "engine/backend/file/file_backend.h"
#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "fs/volume/volume.h"
#include "in_process/job.h"

namespace bigdir::bench {
namespace {

using Mounted = std::unique_ptr<LocalFilesystem>;
constexpr uint64_t kMillion = 1'000'000;

// Pacing works by sleeping, so here there is none.
class SleeplessEnvironment final : public Environment {
 public:
  Time now() override { return system().now(); }
  Duration uptime() override { return system().uptime(); }
  void sleep(Duration /*duration*/) override {}
  uint64_t random() override { return system().random(); }
};

Result<Mounted> open_job_volume(const Job& job) {
  static SleeplessEnvironment sleepless;
  Environment& environment = job.get("pacing", 1) != 0 ? Environment::system() : sleepless;
  if (::access(job.path.c_str(), F_OK) != 0)
    TRY(create_volume(*TRY(create_file_backend(job.path)), {}, environment));
  VolumeOptions options;
  options.memory_bytes = job.get("memory", options.memory_bytes);
  options.dirhash_min_bytes = job.get("dirhash_min", options.dirhash_min_bytes);
  if (job.settings.contains("dirhash_max")) options.dirhash_max_bytes = job.get("dirhash_max");
  return open_posix(
      TRY(open_volume(TRY(open_file_backend(job.path, OpenMode::kWrite)), options, environment)),
      {}, environment);
}

Result<Ino> make_inode(Filesystem& fs, Ino dir, uint64_t number, uint32_t mode,
                       std::string_view bytes = {}) {
  const Ino ino = TRY(fs.make({}, {dir, FileName(number).view()}, {.mode = mode})).ino;
  if (!bytes.empty()) TRY(fs.write({}, ino, 0, bytes));
  fs.forget(ino, 1);
  return ino;
}

Result<Ino> find_inode(Filesystem& fs, Ino dir, uint64_t number) {
  const Ino ino = TRY(fs.lookup({}, dir, FileName(number).view())).ino;
  fs.forget(ino, 1);
  return ino;
}

// Makes files from number `first` on. A long run also prints the rate of its first and last
// million.
Status fill_root(Filesystem& fs, const Job& job) {
  const uint64_t first = job.get("first");
  const uint64_t end = first + job.files();
  std::string bytes(job.get("bytes"), '\0');
  const Stopwatch whole;
  Stopwatch million;
  TRY(create_all(first, end, [&](uint64_t number) -> Status {
    if (number == first + kMillion) print_figure("first_million", million.rate(kMillion));
    if (number == end - kMillion) million = {};
    fill(bytes, number);
    TRY(make_inode(fs, kRootIno, number, S_IFREG | 0644, bytes));
    return {};
  }));
  if (job.files() >= 2 * kMillion) print_figure("last_million", million.rate(kMillion));
  TRY(fs.sync(kRootIno));
  print_figure("per_second", whole.rate(job.files()));
  return {};
}

}  // namespace

Status volume_create(const Job& job) {
  const Mounted fs = TRY(open_job_volume(job));
  TRY(fill_root(*fs, job));
  return fs->close();
}

Status volume_list(const Job& job) {
  const Stopwatch watch;
  const Mounted fs = TRY(open_job_volume(job));
  uint64_t count = 0;
  {
    const std::unique_ptr<Listing> listing = TRY(fs->open_dir({}, kRootIno));
    for (Position at = kListingStart, before = kDotPosition; std::exchange(before, at) != at;) {
      TRY(listing->read(at, Detail::kAttributes, [&](const ListedEntry& entry) {
        at = entry.position;
        count += entry.attr != nullptr ? 1 : 0;
        return true;
      }));
    }
  }
  print_figure("per_second", watch.rate(count));
  TRY(check_count(count, job));
  return fs->close();
}

Status volume_first(const Job& job) {
  const Stopwatch watch;
  const Mounted fs = TRY(open_job_volume(job));
  TRY(TRY(fs->open_dir({}, kRootIno))
          ->read(kDotDotPosition, Detail::kNames,
                 [](const ListedEntry& /*entry*/) { return false; }));
  TRY(find_inode(*fs, kRootIno, job.files() / 2));
  print_figure("ms", 1000 * watch.seconds());
  return fs->close();
}

Status volume_stat(const Job& job) {
  const Mounted fs = TRY(open_job_volume(job));
  const Stopwatch watch;
  for (uint64_t step = 0; step < job.get("sample"); ++step)
    TRY(find_inode(*fs, kRootIno, scattered(step, job.files())));
  print_figure("per_second", watch.rate(job.get("sample")));
  return fs->close();
}

// Makes directories of `files` each, then looks up names in one after another, round and round.
Status volume_directories(const Job& job) {
  const Mounted fs = TRY(open_job_volume(job));
  std::vector<Ino> dirs;
  const Stopwatch creating;
  for (uint64_t number = 0; number < job.get("directories"); ++number) {
    dirs.push_back(TRY(make_inode(*fs, kRootIno, number, S_IFDIR | 0755)));
    for (uint64_t file = 0; file < job.files(); ++file)
      TRY(make_inode(*fs, dirs.back(), file, S_IFREG | 0644));
  }
  TRY(fs->sync(kRootIno));
  print_figure("creates_per_second", creating.rate(dirs.size() * (job.files() + 1)));
  const Stopwatch sweeping;
  for (uint64_t step = 0; step < job.get("sample"); ++step) {
    TRY(find_inode(*fs, dirs[step % dirs.size()], (step * kGoldenRatio >> 32) % job.files()));
  }
  print_figure("lookups_per_second", sweeping.rate(job.get("sample")));
  return fs->close();
}

// Writes `files` blocks to one file, as fast as it can.
Status volume_write(const Job& job) {
  const Mounted fs = TRY(open_job_volume(job));
  const Ino file = TRY(make_inode(*fs, kRootIno, 0, S_IFREG | 0644));
  std::string block(job.get("bytes"), '\0');
  fill(block, 1);
  double worst = 0;
  const Stopwatch whole;
  for (uint64_t number = 0; number < job.files(); ++number) {
    const Stopwatch one;
    TRY(fs->write({}, file, number * block.size(), block));
    worst = std::max(worst, one.seconds());
  }
  TRY(fs->sync(file));
  print_figure("per_second", whole.rate(job.files()));
  print_figure("worst_ms", 1000 * worst);
  return fs->close();
}

Status memory_create(const Job& job) {
  const Mounted fs = TRY(open_posix(open_memory({.size_bytes = 64 * kGiB}, Environment::system()),
                                    {}, Environment::system()));
  const uint64_t before = TRY(resident_memory()).bytes;
  TRY(fill_root(*fs, job));
  const uint64_t after = TRY(resident_memory()).bytes;
  print_figure("bytes_per_file",
               static_cast<double>(after - before) / static_cast<double>(job.files()));
  return fs->close();
}

// A bare list, spared every other duty of a filesystem.
Status linked_list_create(const Job& job) {
  std::list<std::pair<std::string, Attr>> entries;
  const Stopwatch watch;
  for (uint64_t number = 0; number < job.files(); ++number) {
    const FileName name(number);
    for (const auto& [other, attr] : entries) {
      if (other == name.view()) return Error(EEXIST);
    }
    entries.emplace_back(name.view(), Attr{.ino = Ino{number}});
  }
  print_figure("per_second", watch.rate(job.files()));
  return {};
}

}  // namespace bigdir::bench
