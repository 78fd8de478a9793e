#include "client/lib/descriptor.h"

namespace bigdir {
inline namespace v2 {

struct File::State : Descriptor {
  using Descriptor::Descriptor;
};

File::File(std::unique_ptr<State> state) : state_(std::move(state)) {}
File::File(File&&) noexcept = default;
File& File::operator=(File&&) noexcept = default;
File::~File() = default;

File::State& File::state() const {
  if (state_ == nullptr) Volume::Shared::fail_as_moved_from();
  return *state_;
}

size_t File::read(uint64_t offset, std::span<char> into) const {
  return state().call([&](Session& session) { return state_->read(session, offset, into); });
}

void File::write(uint64_t offset, std::string_view bytes) {
  state().call([&](Session& session) { return state_->write(session, offset, bytes); });
}

uint64_t File::append(std::string_view bytes) {
  uint64_t end = 0;
  state().call([&](Session& session) { return state_->append(session, end, bytes); });
  return end;
}

void File::truncate(uint64_t size) {
  state().call([&](Session& session) { return state_->truncate(session, size); });
}

struct stat File::stat() const {
  return stat_of(state().call([&](Session& session) { return state_->attr(session); }));
}

File Volume::open(std::string_view path, int flags, mode_t mode) {
  return File(std::make_unique<File::State>(*this, path, flags, mode));
}

}  // namespace v2
}  // namespace bigdir
