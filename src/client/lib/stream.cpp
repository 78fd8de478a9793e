#include "client/lib/descriptor.h"

// After the layers, which have a Volume of their own.
#include "client/lib/stream.h"

namespace bigdir {
inline namespace v2 {
namespace {

class BufferedStream final : public Stream, public WriteBuffer {
 public:
  BufferedStream(const Volume& volume, std::string_view path, int flags)
      : file_(volume, path, flags & ~O_APPEND, DEFFILEMODE),
        session_(file_.opened_in()),
        appends_((flags & O_APPEND) != 0) {
    if (!file_.writes()) return;
    const std::lock_guard lock(session_.buffers_mutex);
    session_.buffers.insert(this);
  }

  ~BufferedStream() override {
    if (!file_.writes() || !session_.is_own()) return;
    if (const Status flushed = try_flush(/*is_last=*/true); !flushed.ok()) {
      report_loss(flushed.error().within(file_.path()).within(file_.shared().source().name));
    }
    const std::lock_guard lock(session_.buffers_mutex);
    session_.buffers.erase(this);
  }

  bool try_write(std::string_view bytes) override {
    if (!file_.writes() || !session_.is_own()) return false;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    // A volume is marked as closed before its buffers are drained.
    return lock.owns_lock() && !file_.shared().is_closed() && try_buffer(bytes);
  }

  void write(std::string_view& bytes) override {
    call([&](Session& /*session*/) -> Status {
      TRY(write_pending());
      if (!file_.writes() || !try_buffer(bytes)) return write_through(bytes);
      bytes = {};
      return {};
    });
  }

  size_t read(std::span<char> into) override {
    return call([&](Session& session) -> Result<size_t> {
      TRY(write_pending());
      const size_t count = TRY(file_.read(session, position_, into));
      position_ += count;
      return count;
    });
  }

  uint64_t seek(int64_t offset, int whence) override {
    return call([&](Session& session) -> Result<uint64_t> {
      if (whence == SEEK_CUR && offset == 0) return position_ + pending_.size();
      if (whence != SEEK_SET && whence != SEEK_CUR && whence != SEEK_END) return Error(EINVAL);
      TRY(write_pending());
      uint64_t from = whence == SEEK_CUR ? position_ : 0;
      if (whence == SEEK_END) from = TRY(file_.attr(session)).size;
      int64_t to = 0;
      if (__builtin_add_overflow(from, offset, &to) || to < 0) return Error(EINVAL);
      return position_ = to;
    });
  }

  void truncate(uint64_t size) override {
    call([&](Session& session) -> Status {
      TRY(write_pending());
      return file_.truncate(session, size);
    });
  }

  uint64_t size() override {
    return call([&](Session& session) -> Result<uint64_t> {
      TRY(write_pending());
      return TRY(file_.attr(session)).size;
    });
  }

  void flush(bool is_last) override { Volume::Shared::value_of(try_flush(is_last), file_.path()); }

  Status drain(bool is_last) override {
    const auto lock = TRY(lock_unless_interrupted(mutex_));
    Status written = write_pending();
    if (is_last && !written.is(Error::kInterrupted)) pending_.clear();
    return written;
  }

 private:
  static constexpr size_t kBufferBytes = 64 * kKiB;

  template <class Work>
  auto call(Work work) -> decltype(work(std::declval<Session&>()).take()) {
    return file_.call([&](Session& session) -> decltype(work(session)) {
      // A reader stays usable in a child of fork, which may have inherited the mutex locked.
      if (!file_.writes()) return work(session);
      const auto lock = TRY(lock_unless_interrupted(mutex_));
      return work(session);
    });
  }

  Status try_flush(bool is_last) {
    return file_.shared().run_cleanup(session_, [&] { return drain(is_last); });
  }

  bool try_buffer(std::string_view bytes) {
    if (pending_.size() + bytes.size() > kBufferBytes) return false;
    if (session_.is_failure_reported) session_.is_failure_reported = false;
    pending_ += bytes;
    return true;
  }

  Status write_through(std::string_view& bytes) {
    return appends_ ? file_.append(session_, position_, bytes)
                    : file_.write(session_, position_, bytes);
  }

  Status write_pending() {
    if (pending_.empty()) return {};
    std::string_view rest = pending_;
    Status written = write_through(rest);
    pending_.erase(0, pending_.size() - rest.size());
    return written;
  }

  Descriptor file_;
  Session& session_;  // Where it is written.
  const bool appends_;
  std::timed_mutex mutex_;
  uint64_t position_ = 0;  // Of the first pending byte.
  std::string pending_;
};

}  // namespace

std::unique_ptr<Stream> Stream::open(const Volume& volume, std::string_view path, int flags) {
  return std::make_unique<BufferedStream>(volume, path, flags);
}

}  // namespace v2
}  // namespace bigdir
