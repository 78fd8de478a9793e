#include "client/lib/descriptor.h"

#include "client/lib/regular_file.h"
#include "ops/path/inode_ref.h"

namespace bigdir {
inline namespace v2 {

Descriptor::Descriptor(const Volume& volume, std::string_view path, int flags, mode_t mode)
    : shared_(Volume::Shared::of(volume)), path_(path), access_(flags & O_ACCMODE) {
  shared_->call(path, [&](Session& session) -> Status {
    ino_ = TRY(open_regular(session, path, flags, mode));
    opened_in_ = &session;
    return {};
  });
}

Descriptor::~Descriptor() {
  (void)shared_->run_cleanup(*opened_in_, [&] {
    opened_in_->fs->forget(ino_, 1);
    return Status();
  });
}

Result<size_t> Descriptor::read(Session& session, uint64_t offset, std::span<char> into) const {
  if (access_ == O_WRONLY) return Error(EBADF);
  return read_fully(*session.fs, ino_, offset, into);
}

Status Descriptor::write(Session& session, uint64_t& offset, std::string_view& bytes) {
  if (writes() && bytes.empty()) return {};
  TRY(prepare_change(session));
  return write_fully(*session.fs, session.paths.caller(), ino_, offset, bytes);
}

Status Descriptor::append(Session& session, uint64_t& offset, std::string_view& bytes) {
  const auto lock = TRY(lock_unless_interrupted(session.appends));
  offset = TRY(attr(session)).size;
  return write(session, offset, bytes);
}

Status Descriptor::truncate(Session& session, uint64_t size) {
  TRY(prepare_change(session));
  TRY(session.fs->set_attr(session.paths.caller(), ino_, {.size = size}));
  return {};
}

Status Descriptor::prepare_change(Session& session) {
  if (!writes()) return Error(EBADF);
  const uint64_t grants = session.privilege_grants;
  if (dropped_at_ == grants) return {};
  TRY(drop_privileges(*session.fs, ino_));
  dropped_at_ = grants;
  return {};
}

}  // namespace v2
}  // namespace bigdir
