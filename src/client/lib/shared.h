#pragma once

#include <sys/stat.h>

#include <atomic>

#include "client/lib/session.h"
#include "fs/source/volumes.h"
#include "fs/stat.h"

// Last, since the layers have a Volume of their own.
#include "bigdir/bigdir.h"

namespace bigdir {
inline namespace v2 {

// What the copies of a Volume have in common. A child of fork leaves the session that it inherits
// alone, and opens another if the volume is only read.
struct Volume::Shared final : private ClosedAtExit {
  static Result<std::shared_ptr<Shared>> open(const std::string& location, Mode mode,
                                              const Options& options);
  // For reading one state, also after a fork: that of `superblock`, or if it is empty the newest.
  static Result<std::shared_ptr<Shared>> open_state(const std::string& location,
                                                    const Options& options, std::string superblock);
  // Throws if `volume` was moved from.
  static const std::shared_ptr<Shared>& of(const Volume& volume);

  // Returns the Result of `work`, which is given the session. Only the program's own threads ask
  // Options::interrupted.
  template <class Work>
  auto attempt(Work work, bool is_background = false) -> std::invoke_result_t<Work, Session&> {
    if (entered_ != nullptr) return reentered_error();
    const Entry entry(*this);
    const InterruptScope scope([this, is_background]() -> Status {
      if (is_closed_) return Error(Error::kInterrupted);
      return is_background ? Status() : poll_interrupted();
    });
    Session& session = *TRY(current());
    const SharedLock lock(session.calls);
    if (is_closed_) return closed_error();
    if (session.is_failure_reported) session.is_failure_reported = false;
    auto result = work(session);
    if (result.is(Error::kInterrupted) && is_closed_) return closed_error();
    return result;
  }

  // Returns the value of `work`, which resolves `path` itself, or throws its error.
  template <class Work>
  auto call(std::string_view path, Work work) {
    return value_of(
        attempt([&](Session& session) { return by_path([&] { return work(session); }); }), path);
  }

  // Flushes or closes a file. Unlike `attempt`, it runs while the volume is closing, and not after.
  Status run_cleanup(Session& session, absl::FunctionRef<Status()> work);

  // After EINTR the volume is still open.
  Status close();
  Status poll_interrupted() const;
  bool is_closed() const { return is_closed_; }
  const Source& source() const { return source_; }
  const SourceOptions& source_options() const { return source_options_; }
  // What a volume leaves of its memory budget to the layers above.
  uint64_t spare_bytes() const;
  // A fixed state that a writer has since freed looks damaged. This gives the true cause.
  Error explain(const Error& error) const;

  template <class T>
  static T value_of(Result<T> result, std::string_view path) {
    if (!result.ok()) fail(result.error(), path);
    return result.take();
  }
  [[noreturn]] static void fail(const Error& error, std::string_view path);
  [[noreturn]] static void fail_as_moved_from();

 private:
  // Marks the thread as being in a call. A signal handler that exits must not wait for its locks.
  struct Entry {
    explicit Entry(const Shared& shared) : outer(std::exchange(entered_, &shared)) {}
    ~Entry() { entered_ = outer; }
    const Shared* outer;
  };

  Shared(Source source, SourceOptions source_options, Options options);
  ~Shared() = default;
  static Result<std::shared_ptr<Shared>> start(const Source& source, SourceOptions wanted,
                                               Mode mode, const Options& options);
  static void release(Shared* shared);
  void close_at_exit() override;
  void report_close_failure(const Status& closed) const;

  static Error closed_error() { return {EBADF, "the volume is closed"}; }
  static Error reentered_error() { return {EDEADLK, "this thread is in the middle of a call"}; }
  Result<std::unique_ptr<Session>> open_session(const Source& source) const;
  Status open_first(Mode mode);
  Result<std::unique_ptr<Session>> reopen() const;
  Result<Session*> current();

  static inline thread_local const Shared* entered_ = nullptr;

  const Source source_;
  const SourceOptions source_options_;
  const Options options_;
  std::atomic<Session*> session_ = nullptr;
  std::atomic<bool> is_closed_ = false;

  // With these a child of fork reopens the same volume, even if its file was renamed.
  uint32_t generation_ = 0;
  int host_fd_ = -1;  // Owned by the first session, so that no child closes it.
  struct stat host_status_{};
};

Result<Source> parse_location(const std::string& location);
Result<SourceOptions> source_options_for(const Source& source, Mode mode, const Options& options);

std::filesystem::file_type standard_type(FileType type);

inline LastLink last_link_of(Link link) {
  return link == Link::kFollow ? LastLink::kFollow : LastLink::kKeep;
}

}  // namespace v2
}  // namespace bigdir
