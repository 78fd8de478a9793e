#include "api/held_file.h"
#include "paths/hold.h"

#include "api/shared.h"

namespace bigdir {
inline namespace v1 {

struct File::State {
  std::shared_ptr<Volume::Shared> shared;
  std::string path;
  int access = O_RDONLY;
  Ino ino = kNoIno;
  // A child of fork needs no hold of its own, since nothing can be removed there.
  const Session* held_in = nullptr;

  ~State() {
    if (held_in == nullptr || !Volume::Shared::is_own(*held_in)) return;
    (void)shared->attempt([&](Session& session) {
      session.fs->forget(ino, 1);
      return Status();
    });
  }

  // Runs `work`, unless the file was opened with this access mode.
  template <class Work>
  auto call_unless(int wrong_access, Work work) const {
    if (access == wrong_access) Volume::Shared::fail(Error(EBADF), path);
    return shared->call(path, work);
  }
};

File::File(std::unique_ptr<State> state) : state_(std::move(state)) {}
File::File(File&&) noexcept = default;
File& File::operator=(File&&) noexcept = default;
File::~File() = default;

size_t File::read(uint64_t offset, std::span<char> into) const {
  return state_->call_unless(O_WRONLY, [&](Session& session) {
    return read_fully(*session.fs, state_->ino, offset, into);
  });
}

void File::write(uint64_t offset, std::string_view bytes) {
  state_->call_unless(O_RDONLY, [&](Session& session) {
    return write_fully(*session.fs, state_->ino, offset, bytes);
  });
}

uint64_t File::append(std::string_view bytes) {
  return state_->call_unless(O_RDONLY, [&](Session& session) -> Result<uint64_t> {
    const std::lock_guard lock(session.appends);
    const uint64_t end = TRY(session.fs->get_attr(state_->ino)).size;
    TRY(write_fully(*session.fs, state_->ino, end, bytes));
    return end + bytes.size();
  });
}

void File::truncate(uint64_t size) {
  state_->call_unless(O_RDONLY, [&](Session& session) {
    return session.fs->set_attr(state_->ino, {.size = size});
  });
}

struct stat File::stat() const {
  return stat_of(state_->shared->call(
      state_->path, [&](Session& session) { return session.fs->get_attr(state_->ino); }));
}

File Volume::open(std::string_view path, int flags, mode_t mode) {
  auto state = std::make_unique<File::State>();
  state->shared = shared_;
  state->path = path;
  state->access = flags & O_ACCMODE;
  shared_->call(path, [&](Session& session) -> Status {
    state->ino = TRY(open_and_hold(session.paths, path, flags, own_identity(), mode));
    state->held_in = &session;
    return {};
  });
  return File(std::move(state));
}

}  // namespace v1
}  // namespace bigdir
