// The bytes of files and of symbolic links.

#include <algorithm>

#include "fs/posix/posix_filesystem.h"
#include "fs/posix/rules.h"

namespace bigdir::posix {

Result<std::string> PosixFilesystem::read_link(Ino ino) {
  return store_->view([&](ReadTransaction& tx) -> Result<std::string> {
    const Inode symlink = TRY(tx.inode(ino));
    if (!S_ISLNK(symlink.attr.mode)) return Error(EINVAL);
    std::string target = TRY(tx.property(symlink, Property::kSymlinkTarget));
    if (target.empty() || target.size() > kMaxSymlinkBytes) {
      return Error(EIO, "a symbolic link is damaged");
    }
    return target;
  });
}

Result<size_t> PosixFilesystem::read(Ino ino, uint64_t offset, std::span<char> into) {
  return store_->view([&](ReadTransaction& tx) -> Result<size_t> {
    const Inode file = TRY(regular_file(tx, ino));
    if (offset >= file.attr.size || into.empty()) return 0;
    const size_t length = std::min<uint64_t>(into.size(), file.attr.size - offset);
    TRY(tx.read(file, offset, into.first(length)));
    return length;
  });
}

Result<size_t> PosixFilesystem::write(Ino ino, uint64_t offset, std::string_view bytes) {
  return write_bytes(ino, offset, bytes, WriteKind::kPlain);
}

Result<size_t> PosixFilesystem::write_keeping_mtime(Ino ino, uint64_t offset,
                                                    std::string_view bytes) {
  return write_bytes(ino, offset, bytes, WriteKind::kKeepingMtime);
}

Result<size_t> PosixFilesystem::write_unless_set_id(Ino ino, uint64_t offset,
                                                    std::string_view bytes) {
  return write_bytes(ino, offset, bytes, WriteKind::kUnlessSetId);
}

Result<size_t> PosixFilesystem::write_bytes(Ino ino, uint64_t offset, std::string_view bytes,
                                            WriteKind kind) {
  return store_->update([&](WriteTransaction& tx) -> Result<size_t> {
    Inode file = TRY(regular_file(tx, ino));
    const bool has_set_id = (file.attr.mode & (S_ISUID | S_ISGID)) != 0;
    if (kind == WriteKind::kUnlessSetId && has_set_id) return Error(EPERM);
    if (bytes.empty()) return 0;
    if (offset >= kMaxFileBytes) return Error(EFBIG);
    const std::string_view fitting = bytes.substr(0, kMaxFileBytes - offset);
    Mutator& changes = *TRY(tx.admit({.bytes = fitting.size(), .in_place = true}));

    TRY(changes.write(file, offset, fitting));

    file.attr.ctime = environment_.now();
    if (kind != WriteKind::kKeepingMtime) file.attr.mtime = file.attr.ctime;
    changes.put(file);
    return fitting.size();
  });
}

Result<uint64_t> PosixFilesystem::seek(Ino ino, uint64_t offset, Seek what) {
  return store_->view([&](ReadTransaction& tx) -> Result<uint64_t> {
    const Inode file = TRY(regular_file(tx, ino));
    if (offset >= file.attr.size) return Error(ENXIO);
    const uint64_t found = TRY(tx.seek(file, offset, what));
    if (what == Seek::kData && found >= file.attr.size) return Error(ENXIO);
    return found;
  });
}

}  // namespace bigdir::posix
