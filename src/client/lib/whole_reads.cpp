// Reading files in one call. The fast path is one transaction. Large files, symbolic links and
// errors take the slow path, which opens the file.

#include <absl/container/inlined_vector.h>

#include "base/lifetime.h"
#include "client/lib/last_directory.h"
#include "client/lib/parallel_batch.h"
#include "client/lib/regular_file.h"

#include "client/lib/shared.h"

namespace bigdir {
inline namespace v2 {
namespace {

// Bounds the read buffer.
constexpr size_t kFilesPerRead = 32;
constexpr size_t kFilesPerInterruptCheck = 256;

// Reads files for one thread, up to kFilesPerRead at a time.
class WholeReader {
 public:
  explicit WholeReader(Session& session)
      : session_(session), cache_(session.locators), directory_(session.paths) {}

  template <class Path>
  Status read(std::span<const Path> names, std::span<std::string> contents) {
    absl::InlinedVector<LocatorCache::Id, kFilesPerRead> ids;
    for (const Path& name : names) ids.push_back(cache_.id_of(name));
    absl::InlinedVector<std::optional<Locator>, kFilesPerRead> locators(names.size());
    cache_.find(ids, locators);

    absl::InlinedVector<Unknown, kFilesPerRead> unknown;
    for (at_ = 0; at_ < names.size(); ++at_) {
      std::string& into = contents[at_];
      if (const std::optional<Locator>& locator = locators[at_]) {
        into.resize(locator->size);
        const Status read = session_.fs->read_located(*locator, into);
        if (read.gave_up()) return read;
        if (read.ok()) continue;
        if (read.is(Error::kStale)) cache_.clear();
      }
      unknown.push_back({at_, names[at_], ids[at_], &into});
    }
    return unknown.empty() ? Status() : look_up_and_read(unknown);
  }

  // Which of its names the last call failed at.
  size_t failed_at() const { return at_; }

 private:
  struct Unknown {
    size_t index;
    std::string_view path;
    LocatorCache::Id id;
    std::string* into;
  };
  struct Buffers {
    std::string contents;
    std::vector<FileRead> reads;
  };

  Status look_up_and_read(std::span<const Unknown> files) {
    ThreadScratch<Buffers> buffers;
    std::vector<FileRead>& reads = buffers->reads;
    reads.clear();
    for (const Unknown& file : files) {
      at_ = file.index;
      const Destination place = TRY(directory_.split(file.path)).value_or(Destination{kRootIno});
      reads.push_back({.ino = place.dir, .name = place.name, .wants_locator = true});
    }
    session_.fs->read_files(session_.paths.caller(), reads, buffers->contents);
    for (size_t i = 0; i < files.size(); ++i) {
      at_ = files[i].index;
      TRY(finish(files[i], reads[i]));
    }
    return {};
  }

  Status finish(const Unknown& file, const FileRead& read) {
    if (read.outcome.gave_up()) return read.outcome;
    if (!read.contents) {
      return by_path([&] { return read_whole(session_, file.path, *file.into); });
    }
    *file.into = *read.contents;
    if (read.locator) cache_.add(file.id, *read.locator);
    return {};
  }

  Session& session_;
  LocatorCache& cache_;
  LastDirectory directory_;
  size_t at_ = 0;
};

std::optional<ParallelBatch::Failure> read_ranges(Session& session, ParallelBatch::Cursor& cursor,
                                                  std::span<const std::string> paths,
                                                  std::span<std::string> contents) {
  WholeReader reader(session);
  size_t unchecked = 0;
  while (const std::optional<ParallelBatch::Range> range = cursor.take()) {
    const auto [first, count] = *range;
    const Status read = reader.read(paths.subspan(first, count), contents.subspan(first, count));
    if (!read.ok()) return {{first + reader.failed_at(), read.error()}};
    if ((unchecked += count) <= kFilesPerInterruptCheck) continue;
    unchecked = 0;
    if (const Status wanted = check_interrupt(); !wanted.ok()) return {{first, wanted.error()}};
  }
  return std::nullopt;
}

}  // namespace

std::string Volume::read(std::string_view path) const {
  std::string contents;
  const Status read = Shared::of(*this)->attempt([&](Session& session) {
    return WholeReader(session).read<std::string_view>({&path, 1}, {&contents, 1});
  });
  Shared::value_of(read, path);
  return contents;
}

std::vector<std::string> Volume::read_many(std::span<const std::string> paths) const {
  std::vector<std::string> contents;
  read_many(paths, contents);
  return contents;
}

void Volume::read_many(std::span<const std::string> paths,
                       std::vector<std::string>& contents) const {
  Shared& shared = *Shared::of(*this);
  contents.resize(paths.size());
  std::string_view failed = shared.source().name;
  const Status read = shared.attempt([&](Session& session) -> Status {
    const auto work = [&](ParallelBatch::Cursor& cursor) {
      return read_ranges(session, cursor, paths, contents);
    };
    // A bucket's latency is too high for one thread to fetch a range serially.
    const size_t longest_range = shared.source().in_bucket() ? 1 : kFilesPerRead;
    const auto failure = ParallelBatch(paths.size(), longest_range, work).run();
    if (!failure) return {};
    failed = paths[failure->item];
    return failure->error;
  });
  Shared::value_of(read, failed);
}

}  // namespace v2
}  // namespace bigdir
