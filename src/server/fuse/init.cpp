#include "server/fuse/buffer.h"
#include "server/fuse/context.h"
#include "server/fuse/operations.h"

namespace bigdir::fuse {
namespace {

// Read-ahead and write-back count as background requests. The kernel's default of 12 would cap the
// number of parallel readers.
constexpr unsigned kMaxBackgroundRequests = 256;

// Left off on purpose:
//   ATOMIC_O_TRUNC    without OPEN, the truncation would be dropped;
//   READDIRPLUS_AUTO  ListingAdvisor also serves programs that list first and stat later.
uint32_t wanted_features(const Context& context) {
  // A default ACL overrides the umask, so the kernel must not apply it first.
  uint32_t wanted = FUSE_CAP_ASYNC_READ | FUSE_CAP_ASYNC_DIO | FUSE_CAP_PARALLEL_DIROPS |
                    FUSE_CAP_IOCTL_DIR | FUSE_CAP_DONT_MASK;
  // A file handle could name a file outside a part.
  if (context.options.root == kRootIno) wanted |= FUSE_CAP_EXPORT_SUPPORT;
  const CachePolicy policy = context.traits.cache_policy;
  if (policy == CachePolicy::kCloseToOpen) {
    return wanted | FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_POSIX_LOCKS | FUSE_CAP_FLOCK_LOCKS |
           FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_READDIRPLUS;
  }
  wanted |= FUSE_CAP_READDIRPLUS | FUSE_CAP_CACHE_SYMLINKS;
  // This also makes the kernel check permissions, whether or not whoever mounted asked for that.
  if (context.traits.xattrs || context.options.is_passed) wanted |= FUSE_CAP_POSIX_ACL;
  // The kernel takes a file's size from the server only without the writeback cache.
  if (policy == CachePolicy::kRevalidate) return wanted | FUSE_CAP_AUTO_INVAL_DATA;
  if (context.options.writeback) wanted |= FUSE_CAP_WRITEBACK_CACHE;
  return wanted;
}

void on_init(void* userdata, fuse_conn_info* connection) {
  Context& context = *static_cast<Context*>(userdata);
  const uint32_t features = wanted_features(context) & connection->capable;
#if FUSE_VERSION >= FUSE_MAKE_VERSION(3, 17)
  fuse_unset_feature_flag(connection, UINT64_MAX);
  fuse_set_feature_flag(connection, features);
#else
  connection->want = features;
#endif
  connection->max_write = std::min<unsigned>(connection->max_write, kMaxTransferBytes);
  connection->max_background = kMaxBackgroundRequests;
  context.protocol_minor = connection->proto_minor;
}

}  // namespace

void add_init(fuse_lowlevel_ops& operations) { operations.init = on_init; }

}  // namespace bigdir::fuse
