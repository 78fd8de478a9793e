// The requests on what an open file holds.

#include "server/bypass/executor.h"

namespace bigdir::bypass {

Status Executor::check_file(const Handle& file, int access) {
  if (file.is_directory || (file.access != access && file.access != O_RDWR)) return Error(EBADF);
  if (request_.offset > kMaxFileBytes || request_.length > kMaxFileBytes) return Error(EINVAL);
  if (access == O_WRONLY) return check_writable(file);
  // They may be dirty.
  return mount_.in_kernel(file.ino) == InKernel::kPages ? decline(Fallback::kCached) : Status();
}

Executor::Count Executor::read(const Handle& file) {
  TRY(check_file(file, O_RDONLY));
  const size_t length = std::min<uint64_t>(request_.length, kMaxDataBytes);
  return TRY(fs_.read(file.ino, request_.offset, {channel_.data.data(), length}));
}

Executor::Count Executor::write(const Handle& file) {
  TRY(check_file(file, O_WRONLY));
  if (request_.length == 0 || request_.length > kMaxDataBytes) return Error(EINVAL);
  // The store copies each byte once, so a client that changes them meanwhile harms only its file.
  const std::string_view bytes(channel_.data.data(), request_.length);
  if ((request_.flags & O_APPEND) != 0) {
    reply_.offset = TRY(fs_.append(caller_, file.ino, bytes));
    return bytes.size();
  }
  const size_t count = TRY(fs_.write(caller_, file.ino, request_.offset, bytes));
  reply_.offset = request_.offset + count;
  return count;
}

Executor::Count Executor::truncate(const Handle& file) {
  TRY(check_file(file, O_WRONLY));
  TRY(fs_.set_attr(caller_, file.ino, {.size = request_.length, .is_ftruncate = true}));
  return 0;
}

Executor::Count Executor::copy(const Handle& file) {
  const Handle& to = *TRY(handle(request_.other));
  TRY(check_file(file, O_RDONLY));
  TRY(check_file(to, O_WRONLY));
  return fs_.copy_range(caller_, file.ino, to.ino,
                        {request_.offset, request_.other_offset, request_.length});
}

Executor::Count Executor::hand_over(Handle& file) {
  if (file.is_anchor) return Error(EBADF);
  const Attr attr = TRY(fs_.get_attr(file.ino));
  // A directory has one place in the kernel's tree, and would move to the made-up one for
  // everybody.
  if (file.is_directory && attr.links > 0) return Error(EISDIR);
  // The anchor may also be in a mount that is covered just where the file is.
  if (has_covered_mounts_ && rules_for(file).resolves_paths) return Error(EXDEV);
  if (file.handover.empty()) {
    const bool may_create = !file.is_directory && file.access != O_PATH &&
                            (attr.uid == caller_.uid || file.access == O_RDWR);
    file.handover = mount_.handovers.add({file.anchor, file.ino, may_create, caller_.uid});
  }
  return reply_with(file.handover);
}

}  // namespace bigdir::bypass
