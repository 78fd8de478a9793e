// copy_file_range(2).

#include <fcntl.h>

#include <algorithm>

#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {
namespace {

// One call copies at most this many runs, each a hole or up to a buffer of data, in transactions of
// its own. The kernel cannot deliver a signal, or let others at the file, until the call returns.
constexpr int kRunsPerCopy = 16;
constexpr uint64_t kCopyBufferBytes = kMiB;

struct Run {
  bool is_hole = false;
  uint64_t length = 0;
};

// Asks page by page, since a search for the next hole could pass over the whole file each time.
Result<uint64_t> end_of_data(ReadTransaction& tx, const Inode& file, uint64_t offset,
                             uint64_t limit) {
  uint64_t end = round_up(offset + 1, kPageBytes);
  while (end < limit && TRY(tx.seek(file, end, Seek::kData)) == end) end += kPageBytes;
  return std::min(end, limit);
}

// The run that starts at `offset`, cut to `length`. Data goes to the start of `buffer`.
Result<Run> read_run(ReadTransaction& tx, const Inode& file, uint64_t offset, uint64_t length,
                     std::span<char> buffer) {
  if (offset >= file.attr.size) return Run();
  const uint64_t limit = std::min(offset + length, file.attr.size);
  const uint64_t data = TRY(tx.seek(file, offset, Seek::kData));
  if (data > offset) return Run{.is_hole = true, .length = std::min(data, limit) - offset};
  const uint64_t end = TRY(end_of_data(tx, file, offset, std::min(limit, offset + buffer.size())));
  TRY(tx.read(file, offset, buffer.first(end - offset)));
  return Run{.length = end - offset};
}

// How much of `range` there is to copy.
Result<uint64_t> copyable_bytes(ReadTransaction& tx, Ino from, Ino to, const CopyRange& range) {
  const uint64_t size = TRY(regular_file(tx, from)).attr.size;
  TRY(regular_file(tx, to));
  if (range.to_offset >= kMaxFileBytes) return Error(EFBIG);
  const uint64_t length = std::min(
      {range.length, size - std::min(size, range.from_offset), kMaxFileBytes - range.to_offset});
  const auto [low, high] = std::minmax(range.from_offset, range.to_offset);
  if (from == to && high - low < length) return Error(EINVAL);
  return length;
}

}  // namespace

Result<uint64_t> PosixFilesystem::copy_range(const Caller& caller, Ino from, Ino to,
                                             const CopyRange& range) {
  const uint64_t length =
      TRY(store().view([&](ReadTransaction& tx) { return copyable_bytes(tx, from, to, range); }));
  const size_t buffer_bytes = std::min(length, kCopyBufferBytes);
  const auto buffer = std::make_unique_for_overwrite<char[]>(buffer_bytes);
  uint64_t done = 0;
  for (int runs = 0; runs < kRunsPerCopy && done < length; ++runs) {
    const CopyRange rest{range.from_offset + done, range.to_offset + done, length - done};
    const Result<uint64_t> copied = copy_run(caller, from, to, rest, {buffer.get(), buffer_bytes});
    // As with write(2), it is the next call that meets the error.
    if (!copied.ok()) return done > 0 ? done : copied;
    done += *copied;
  }
  return done;
}

Result<uint64_t> PosixFilesystem::copy_run(const Caller& caller, Ino from, Ino to,
                                           const CopyRange& range, std::span<char> buffer) {
  const Run run = TRY(store().view([&](ReadTransaction& tx) -> Result<Run> {
    return read_run(tx, TRY(tx.inode(from)), range.from_offset, range.length, buffer);
  }));
  if (!run.is_hole) {
    return TRY(write(caller, to, range.to_offset, {buffer.data(), run.length}, WriteMode::kPlain));
  }
  TRY(fallocate(caller, to, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, range.to_offset,
                run.length));
  TRY(change_contents(caller, to, {}, {.in_place = true}, WriteMode::kPlain,
                      [&](Mutator&, Inode& file) {
                        file.attr.size = std::max(file.attr.size, range.to_offset + run.length);
                        return Status();
                      }));
  return run.length;
}

}  // namespace bigdir::posix
