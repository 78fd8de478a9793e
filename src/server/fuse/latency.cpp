#include "server/fuse/latency.h"

#include <linux/fuse.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/units.h"
#include "server/fuse/raw_request.h"

namespace bigdir::fuse {
namespace {

// A bucket is a tiny floating-point number: an exponent, and three bits below the leading one.
size_t bucket_of(uint64_t ns) {
  const int shift = std::max(0, static_cast<int>(std::bit_width(ns)) - 4);
  return 8 * shift + (ns >> shift);
}

uint64_t top_of_bucket(size_t bucket) {
  const size_t shift = std::max<size_t>(bucket / 8, 1) - 1;
  return ((bucket - 8 * shift + 1) << shift) - 1;
}

constexpr std::pair<uint32_t, const char*> kRequestNames[] = {
    {FUSE_BATCH_FORGET, "batch_forget"},
    {FUSE_COPY_FILE_RANGE, "copy_file_range"},
    {FUSE_CREATE, "create"},
    {FUSE_FALLOCATE, "fallocate"},
    {FUSE_FLUSH, "flush"},
    {FUSE_FORGET, "forget"},
    {FUSE_FSYNC, "fsync"},
    {FUSE_FSYNCDIR, "fsyncdir"},
    {FUSE_GETATTR, "getattr"},
    {FUSE_GETLK, "getlk"},
    {FUSE_GETXATTR, "getxattr"},
    {FUSE_LINK, "link"},
    {FUSE_LISTXATTR, "listxattr"},
    {FUSE_LOOKUP, "lookup"},
    {FUSE_LSEEK, "lseek"},
    {FUSE_MKDIR, "mkdir"},
    {FUSE_MKNOD, "mknod"},
    {FUSE_OPEN, "open"},
    {FUSE_OPENDIR, "opendir"},
    {FUSE_READ, "read"},
    {FUSE_READDIRPLUS, "readdir"},
    {FUSE_READLINK, "readlink"},
    {FUSE_RELEASE, "release"},
    {FUSE_RELEASEDIR, "releasedir"},
    {FUSE_REMOVEXATTR, "removexattr"},
    {FUSE_RENAME, "rename"},
    {FUSE_RENAME2, "rename2"},
    {FUSE_RMDIR, "rmdir"},
    {FUSE_SETATTR, "setattr"},
    {FUSE_SETLK, "setlk"},
    {FUSE_SETLKW, "setlkw"},
    {FUSE_SETXATTR, "setxattr"},
    {FUSE_STATFS, "statfs"},
    {FUSE_SYMLINK, "symlink"},
    {kTmpfileOpcode, "tmpfile"},
    {FUSE_UNLINK, "unlink"},
    {FUSE_WRITE, "write"},
};

}  // namespace

void Histogram::record(Duration duration) {
  const size_t bucket = std::min(bucket_of(duration.count()), kBuckets - 1);
  counts_[bucket].fetch_add(1, std::memory_order_relaxed);
}

void Histogram::report(const std::string& prefix, Stats& stats) const {
  std::array<uint64_t, kBuckets> up_to{};
  std::ranges::copy(counts_, up_to.begin());
  std::partial_sum(up_to.begin(), up_to.end(), up_to.begin());
  const uint64_t total = up_to.back();
  if (total == 0) return;
  const auto permille = [&](uint64_t rank) {
    const auto bucket = std::ranges::lower_bound(up_to, divide_up(total * rank, 1000));
    return top_of_bucket(bucket - up_to.begin());
  };
  stats[prefix + ".count"] = total;
  stats[prefix + ".p50_ns"] = permille(500);
  stats[prefix + ".p99_ns"] = permille(990);
  stats[prefix + ".p999_ns"] = permille(999);
  stats[prefix + ".max_ns"] = permille(1000);
}

void RequestLatencies::record(uint32_t opcode, Duration duration) {
  if (opcode < by_opcode_.size()) by_opcode_[opcode].record(duration);
}

void RequestLatencies::report(Stats& stats) const {
  for (const auto& [opcode, name] : kRequestNames) {
    by_opcode_[opcode].report(std::string("op.") + name, stats);
  }
}

}  // namespace bigdir::fuse
