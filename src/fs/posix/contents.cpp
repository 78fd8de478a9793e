// The bytes of files and of symbolic links.

#include <algorithm>

#include "fs/posix/permissions.h"
#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"
#include "fs/posix/xattr_set.h"

namespace bigdir::posix {

Result<std::string> PosixFilesystem::read_link(Ino ino) {
  return store().view([&](ReadTransaction& tx) -> Result<std::string> {
    const Inode symlink = TRY(tx.inode(ino));
    if (!S_ISLNK(symlink.attr.mode)) return Error(EINVAL);
    std::string target = TRY(tx.property(symlink, Property::kSymlinkTarget));
    if (target.empty() || target.size() > kMaxSymlinkBytes) {
      return Error(EIO, "a symbolic link is damaged");
    }
    return target;
  });
}

Result<std::unique_ptr<OpenFile>> PosixFilesystem::open(const Caller& caller, Ino ino, int flags) {
  const bool truncates = (flags & O_TRUNC) != 0;
  const int mask = ((flags & O_ACCMODE) != O_WRONLY ? R_OK : 0) |
                   ((flags & O_ACCMODE) != O_RDONLY || truncates ? W_OK : 0);
  TRY(store().view([&](ReadTransaction& tx) -> Status {
    const Inode inode = TRY(tx.inode(ino));
    const Attr& attr = inode.attr;
    if ((flags & O_DIRECTORY) != 0 && !attr.is_directory()) return Error(ENOTDIR);
    if (S_ISLNK(attr.mode)) return Error(ELOOP);
    if (attr.is_directory() && (mask & W_OK) != 0) return Error(EISDIR);
    TRY(check_access(tx, caller, inode, mask));
    if ((flags & O_NOATIME) != 0 && !caller.owns(attr)) return Error(EPERM);
    // Only the kernel can open a device or a pipe.
    return S_ISREG(attr.mode) || attr.is_directory() ? Status() : Error(ENXIO);
  }));
  if (truncates) TRY(set_attr(caller, ino, {.size = 0, .is_ftruncate = true}));
  return nullptr;
}

Result<size_t> PosixFilesystem::read(Ino ino, uint64_t offset, std::span<char> into) {
  return store().view([&](ReadTransaction& tx) -> Result<size_t> {
    const Inode file = TRY(regular_file(tx, ino));
    if (offset >= file.attr.size || into.empty()) return 0;
    const size_t length = std::min<uint64_t>(into.size(), file.attr.size - offset);
    TRY(tx.read(file, offset, into.first(length)));
    return length;
  });
}

Result<size_t> PosixFilesystem::write(const Caller& caller, Ino ino, uint64_t offset,
                                      std::string_view bytes, WriteMode mode) {
  if (bytes.empty() || offset >= kMaxFileBytes) {
    TRY(store().view([&](ReadTransaction& tx) { return regular_file(tx, ino); }));
    if (bytes.empty()) return 0;
    return Error(EFBIG);
  }
  bytes = bytes.substr(0, kMaxFileBytes - offset);
  TRY(change_contents(
      caller, ino, {offset, bytes.size()}, {.bytes = bytes.size(), .in_place = true}, mode,
      [&](Mutator& store, Inode& file) { return store.write(file, offset, bytes); }));
  return bytes.size();
}

Result<uint64_t> PosixFilesystem::append(const Caller& caller, Ino ino, std::string_view bytes) {
  uint64_t end = 0;
  TRY(change_contents(caller, ino, {std::nullopt, bytes.size()},
                      {.bytes = bytes.size(), .in_place = true}, WriteMode::kPlain,
                      [&](Mutator& store, Inode& file) -> Status {
                        end = file.attr.size + bytes.size();
                        if (end > kMaxFileBytes) return Error(EFBIG);
                        return store.write(file, file.attr.size, bytes);
                      }));
  return end;
}

Result<Attr> PosixFilesystem::check_room(Ino ino, uint64_t bytes) {
  return store().view([&](ReadTransaction& tx) -> Result<Attr> {
    if (state_.references.contains(ino)) return Error(Error::kKernelOnly);
    if (!tx.has_room(bytes) || !state_.quotas.empty()) return Error(EAGAIN);
    return TRY(regular_file(tx, ino)).attr;
  });
}

Status PosixFilesystem::change_contents(const Caller& caller, Ino ino, Filled filled, Demand demand,
                                        WriteMode mode,
                                        absl::FunctionRef<Status(Mutator&, Inode&)> change) {
  Update update(state_, caller);
  return update.run([&](ReadTransaction& tx) -> Status {
    TRY(update.claim(ino));
    Inode file = TRY(regular_file(tx, ino));
    if (mode == WriteMode::kUnlessSetId && (file.attr.mode & kSetIdBits) != 0) return Error(EPERM);
    std::optional<std::string> xattrs;
    if (!caller.is_checked) file.attr.mode = caller.mode_after_write(file.attr);
    if (!caller.is_checked && file.has_xattrs) {
      XattrSet set = TRY(XattrSet::load(tx, file));
      if (set.erase(kCapabilityXattr)) xattrs = TRY(set.encode());
    }
    if (!state_.quotas.empty()) {
      TRY(state_.quotas.check_write(tx, file, filled.offset.value_or(file.attr.size),
                                    filled.length));
    }
    Editor editor = TRY(update.admit(demand));

    const Totals before = weight_of(file.attr);
    TRY(change(editor.store, file));

    if (xattrs) editor.store.set_property(file, Property::kXattrs, *xattrs);
    file.attr.ctime = editor.now();
    if (mode != WriteMode::kKeepMtime) file.attr.mtime = editor.now();
    editor.put_contents(file, before);
    return {};
  });
}

Result<uint64_t> PosixFilesystem::seek(Ino ino, uint64_t offset, Seek what) {
  return store().view([&](ReadTransaction& tx) -> Result<uint64_t> {
    const Inode file = TRY(regular_file(tx, ino));
    if (offset >= file.attr.size) return Error(ENXIO);
    const uint64_t found = TRY(tx.seek(file, offset, what));
    if (what == Seek::kData && found >= file.attr.size) return Error(ENXIO);
    return found;
  });
}

}  // namespace bigdir::posix
