#include "fs/proxy/ahead_filesystem.h"

#include <fmt/core.h>

#include "base/log.h"
#include "fs/proxy/file.h"
#include "fs/proxy/inodes.h"
#include "fs/proxy/listing.h"
#include "fs/proxy/names.h"
#include "fs/proxy/xattrs.h"

namespace bigdir::proxy {
namespace {

constexpr uint64_t kLeastMemoryBytes = 256 * kKiB;
constexpr Duration kLongestTime = std::chrono::hours(24 * 365);

Status check_options(const AheadOptions& options) {
  if (options.threads < 1 || options.threads > AheadOptions::kMaxThreads) {
    return Error(EINVAL, fmt::format("threads= must be from 1 to {}", AheadOptions::kMaxThreads));
  }
  if (options.memory_bytes < kLeastMemoryBytes) {
    return Error(EINVAL, fmt::format("memory= must be at least {}K", kLeastMemoryBytes / kKiB));
  }
  if (options.stale < Duration::zero() || options.stale > kLongestTime) {
    return Error(EINVAL, "stale= must be from 0 seconds to a year");
  }
  if (options.timeout <= Duration::zero() || options.timeout > kLongestTime) {
    return Error(EINVAL, "timeout= must be more than 0 seconds, and at most a year");
  }
  return {};
}

void report_hit_rate(Stats& stats, const std::string& group, const HitRate& rate) {
  stats[group + ".hits"] = rate.hits;
  stats[group + ".misses"] = rate.misses;
  stats[group + ".hit_percent"] = 100 * rate.hits / std::max<uint64_t>(1, rate.hits + rate.misses);
}

}  // namespace

Result<std::unique_ptr<AheadFilesystem>> AheadFilesystem::connect(const std::string& directory,
                                                                  const AheadOptions& options,
                                                                  Wire& wire,
                                                                  Environment& environment) {
  TRY(check_options(options));
  auto core = std::make_unique<Core>(options, TRY(Source::connect(directory, wire)), environment);
  const Result<SourceAttr> root = core->source->stat({});
  if (!root.ok()) return root.error().within(directory);
  {
    const Lock lock(core->mutex);
    core->cache.learn_attributes(core->cache.tree.root(), *root, {});
  }
  return std::unique_ptr<AheadFilesystem>(new AheadFilesystem(std::move(core)));
}

AheadFilesystem::AheadFilesystem(std::unique_ptr<Core> core) : core_(std::move(core)) {}

AheadFilesystem::~AheadFilesystem() {
  // A thread that is stuck in the source will use the core if it ever comes back.
  if (!core_->stop()) (void)core_.release();
}

bool AheadFilesystem::settle(Duration limit) {
  // Each crew gives work to the other.
  for (uint64_t before = 0, after = 1; before != after;) {
    before = core_->for_guesses.submitted() + core_->for_callers.submitted();
    if (!core_->for_guesses.wait_until_idle(limit) || !core_->for_callers.wait_until_idle(limit)) {
      return false;
    }
    after = core_->for_guesses.submitted() + core_->for_callers.submitted();
  }
  return true;
}

Traits AheadFilesystem::traits() const {
  return {.read_only = core_->options.read_only,
          .xattrs = core_->options.xattrs,
          .shared = true,
          .generation = core_->generation};
}

Status AheadFilesystem::check_writable() const {
  return core_->options.read_only ? Error(EROFS) : Status();
}

Status AheadFilesystem::check_xattrs() const {
  return core_->options.xattrs ? Status() : Error(EOPNOTSUPP);
}

Result<Attr> AheadFilesystem::lookup(Ino dir, std::string_view name) {
  if (name == ".") return hold_by_number(*core_, dir);
  if (name == "..") return hold_parent(*core_, dir);
  Result<Attr> found = core_->lookup(dir, name);
  if (found.ok()) core_->check_pages(found->ino);
  return found;
}

Result<Attr> AheadFilesystem::lookup_number(Ino ino) { return hold_by_number(*core_, ino); }

void AheadFilesystem::forget(Ino ino, uint64_t holds) { core_->release(ino, holds); }

Result<Attr> AheadFilesystem::get_attr(Ino ino) {
  Result<Attr> found = get_attributes(*core_, ino);
  if (found.ok()) core_->check_pages(ino);
  return found;
}

Result<Attr> AheadFilesystem::set_attr(Ino ino, const AttrChange& change) {
  TRY(check_writable());
  return set_attributes(*core_, ino, change);
}

Result<Attr> AheadFilesystem::make(const Caller& caller, Ino dir, std::string_view name,
                                   const NewInode& what) {
  TRY(check_writable());
  return make_name(*core_, dir, name, what, caller.umask);
}

Result<CreatedFile> AheadFilesystem::create_unnamed(const Caller& caller, Ino dir, uint32_t mode,
                                                    int flags) {
  TRY(check_writable());
  return create_nameless(*core_, dir, mode, caller.umask, flags);
}

Result<Attr> AheadFilesystem::link(Ino ino, Ino dir, std::string_view name) {
  TRY(check_writable());
  return link_name(*core_, ino, dir, name);
}

Status AheadFilesystem::unlink(Ino dir, std::string_view name) {
  TRY(check_writable());
  return remove_name(*core_, dir, name, false);
}

Status AheadFilesystem::rmdir(Ino dir, std::string_view name) {
  TRY(check_writable());
  return remove_name(*core_, dir, name, true);
}

Status AheadFilesystem::rename(Ino from_dir, std::string_view from_name, Ino to_dir,
                               std::string_view to_name, RenameMode mode) {
  TRY(check_writable());
  return move_name(*core_, from_dir, from_name, to_dir, to_name, mode, false);
}

Status AheadFilesystem::rename_with_whiteout(const Caller& /*caller*/, Ino from_dir,
                                             std::string_view from_name, Ino to_dir,
                                             std::string_view to_name, RenameMode mode) {
  TRY(check_writable());
  return move_name(*core_, from_dir, from_name, to_dir, to_name, mode, true);
}

Result<std::string> AheadFilesystem::read_link(Ino ino) { return read_target(*core_, ino); }

Result<std::unique_ptr<Listing>> AheadFilesystem::open_dir(Ino dir) {
  return open_listing(*core_, dir);
}

Result<size_t> AheadFilesystem::read(Ino ino, uint64_t offset, std::span<char> into) {
  return TRY(open(ino, O_RDONLY))->read(offset, into);
}

Result<size_t> AheadFilesystem::write(Ino ino, uint64_t offset, std::string_view bytes) {
  const std::unique_ptr<OpenFile> file = TRY(open(ino, O_WRONLY));
  const size_t written = TRY(file->write(offset, bytes));
  TRY(file->flush({}));
  return written;
}

Result<uint64_t> AheadFilesystem::copy_range(Ino from, Ino to, const CopyRange& range) {
  const std::unique_ptr<OpenFile> target = TRY(open(to, O_WRONLY));
  const uint64_t copied = TRY(TRY(open(from, O_RDONLY))->copy_range(*target, range));
  TRY(target->flush({}));
  return copied;
}

Status AheadFilesystem::fallocate(Ino ino, int mode, uint64_t offset, uint64_t length) {
  return TRY(open(ino, O_WRONLY))->fallocate(mode, offset, length);
}

Result<uint64_t> AheadFilesystem::seek(Ino ino, uint64_t offset, Seek what) {
  return TRY(open(ino, O_RDONLY))->seek(offset, what);
}

Status AheadFilesystem::sync(Ino ino) {
  Result<std::unique_ptr<OpenFile>> file = open(ino, O_RDONLY);
  if (file.code() == EISDIR) return TRY(open_dir(ino))->sync();
  return TRY(std::move(file))->sync(false);
}

Result<std::string> AheadFilesystem::get_xattr(Ino ino, std::string_view name) {
  TRY(check_xattrs());
  if (name == kXattrNames) return Error(ERANGE);
  return read_xattr(*core_, ino, name);
}

Result<std::vector<std::string>> AheadFilesystem::list_xattrs(Ino ino) {
  TRY(check_xattrs());
  return read_xattr_names(*core_, ino);
}

Status AheadFilesystem::set_xattr(Ino ino, std::string_view name, std::string_view value,
                                  XattrMode mode) {
  TRY(check_xattrs());
  TRY(check_writable());
  return write_xattr(*core_, ino, name, value, mode);
}

Status AheadFilesystem::remove_xattr(Ino ino, std::string_view name) {
  TRY(check_xattrs());
  TRY(check_writable());
  return erase_xattr(*core_, ino, name);
}

Result<Usage> AheadFilesystem::usage() {
  return core_->ask({}, [&core = *core_](Turn& /*turn*/) { return core.source->usage(); });
}

void AheadFilesystem::report(Stats& stats) {
  Core& core = *core_;
  const Lock lock(core.mutex);
  report_hit_rate(stats, "attributes", core.counters.attributes);
  report_hit_rate(stats, "listings", core.counters.listings);
  report_hit_rate(stats, "contents", core.counters.contents);
  report_hit_rate(stats, "xattrs", core.counters.xattrs);
  stats["guesses.made"] = core.counters.guesses;
  stats["guesses.used"] = core.counters.guesses_used;
  stats["source.requests"] = core.source->requests();
  stats["source.timeouts"] = core.counters.timeouts;
  stats["cache.bytes"] = core.cache.tree.bytes();
  stats["cache.limit_bytes"] = core.options.memory_bytes;
  stats["cache.inodes"] = core.cache.tree.size();
  stats["cache.evictions"] = core.cache.tree.evictions();
}

// Every change has been answered by the source already, or has failed, so nothing is left to write.
Status AheadFilesystem::close() {
  if (!core_->stop()) log_line("the source has left some requests unanswered");
  return {};
}

Result<std::unique_ptr<OpenFile>> AheadFilesystem::open(Ino ino, int flags) {
  return open_file(*core_, ino, flags);
}

Result<CreatedFile> AheadFilesystem::create(const Caller& caller, Ino dir, std::string_view name,
                                            uint32_t mode, int flags) {
  TRY(check_writable());
  return create_file(*core_, dir, name, mode, caller.umask, flags);
}

Status AheadFilesystem::access(Ino ino, int mask) { return check_access(*core_, ino, mask); }

void AheadFilesystem::attach(FrontCache* front) { core_->front.attach(front); }

void AheadFilesystem::drop_cached(std::string_view path) { forget_path(*core_, path); }

}  // namespace bigdir::proxy
