#include "server/fuse/open_directory.h"
#include "server/fuse/operations.h"

namespace bigdir::fuse {
namespace {

// Never asks the kernel to cache the listing: its cache loses names when listings overlap.
Status on_opendir(Request& request, fuse_ino_t dir, fuse_file_info* info) {
  std::unique_ptr<Listing> listing = TRY(request.fs.open_dir(kKernelCaller, Ino{dir}));
  info->fh = request.context.directories.add(
      std::make_shared<OpenDirectory>(request.context, Ino{dir}, std::move(listing)));
  if (!request.reply(fuse_reply_open, info).ok()) request.context.directories.remove(info->fh);
  return {};
}

// A request's own reference keeps it, since the caller may close it at any moment after the reply.
std::shared_ptr<OpenDirectory> directory_of(const fuse_file_info* info) {
  return Handles<OpenDirectory>::get(info->fh)->shared_from_this();
}

template <DirentKind kKind>
Status on_readdir(Request& request, fuse_ino_t /*dir*/, size_t size, off_t offset,
                  fuse_file_info* info) {
  return directory_of(info)->read(request, {Position{static_cast<uint64_t>(offset)}, size, kKind});
}

Status on_fsyncdir(Request& /*request*/, fuse_ino_t /*dir*/, int /*data_only*/,
                   fuse_file_info* info) {
  return directory_of(info)->sync();
}

Status on_releasedir(Request& request, fuse_ino_t /*dir*/, fuse_file_info* info) {
  request.context.directories.remove(info->fh);
  return {};
}

}  // namespace

void add_listing_operations(fuse_lowlevel_ops& operations) {
  operations.opendir = handle<on_opendir>;
  operations.readdir = handle<on_readdir<DirentKind::kPlain>>;
  operations.readdirplus = handle<on_readdir<DirentKind::kPlus>>;
  operations.fsyncdir = handle<on_fsyncdir>;
  operations.releasedir = handle<on_releasedir>;
}

}  // namespace bigdir::fuse
