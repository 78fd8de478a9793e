#pragma once

#include <atomic>

#include "client/lib/shared.h"

namespace bigdir {
inline namespace v2 {

// An open regular file, which keeps its inode and its volume. Any thread may call.
class Descriptor {
 public:
  Descriptor(const Volume& volume, std::string_view path, int flags, mode_t mode);
  ~Descriptor();

  // Returns the value of `work`, or throws its error.
  template <class Work>
  auto call(Work work) const {
    const auto on_newest = [&](Session& session) {
      return retry_stale([&] { return work(session); });
    };
    return Volume::Shared::value_of(shared_->attempt(on_newest), path_);
  }

  Result<size_t> read(Session& session, uint64_t offset, std::span<char> into) const;
  // Advances `offset` and `bytes` past what it has written, even if it then fails.
  Status write(Session& session, uint64_t& offset, std::string_view& bytes);
  // The same, from the end of the file, and atomically with respect to other appends.
  Status append(Session& session, uint64_t& offset, std::string_view& bytes);
  Status truncate(Session& session, uint64_t size);
  Result<Attr> attr(Session& session) const { return session.fs->get_attr(ino_); }

  bool writes() const { return access_ != O_RDONLY; }
  const std::string& path() const { return path_; }
  Volume::Shared& shared() const { return *shared_; }
  Session& opened_in() const { return *opened_in_; }

 private:
  Status prepare_change(Session& session);

  const std::shared_ptr<Volume::Shared> shared_;
  const std::string path_;
  const int access_;
  Ino ino_ = kNoIno;
  // A child of fork needs no lookup count of its own, since nothing can be removed there.
  Session* opened_in_ = nullptr;
  // Session::privilege_grants when the file last lost its privileges, which need not be repeated.
  std::atomic<uint64_t> dropped_at_ = 0;
};

}  // namespace v2
}  // namespace bigdir
