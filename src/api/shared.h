#pragma once

#include <atomic>
#include <mutex>
#include <shared_mutex>

#include "api/known_files.h"
#include "fs/stat.h"
#include "paths/paths.h"
#include "source/source.h"

// Last, since the layers have a Volume of their own.
#include "bigdir/bigdir.h"

namespace bigdir {
inline namespace v1 {

// One opening of a volume, by one process.
struct Session {
  Session(std::unique_ptr<Filesystem> opened, uint64_t forks_so_far, uint64_t spare_bytes)
      : fs(std::move(opened)),
        paths(*fs, kRootIno, {}, Escape::kStayAtRoot),
        forks(forks_so_far),
        known_files(spare_bytes) {}

  std::unique_ptr<Filesystem> fs;
  const Paths paths;
  const uint64_t forks;
  KnownFiles known_files;

  std::atomic<bool> is_closing = false;
  std::shared_mutex calls;  // Shared by calls, so that closing waits for them.
  std::mutex appends;
};

// What the copies of a Volume have in common.
//
// A child of fork inherits a session whose locks may be held, and whose threads and connections
// are not its own. It never touches that one, and opens another if the volume is only read.
struct Volume::Shared {
  static Result<std::shared_ptr<Shared>> open(const std::string& location, Mode mode,
                                              const Options& options);
  Shared(Source source, SourceOptions options)
      : source_(std::move(source)), options_(std::move(options)) {}
  ~Shared();

  // Returns the Result of `work`, which is given the session.
  template <class Work>
  auto attempt(Work work) -> std::invoke_result_t<Work, Session&> {
    Session& session = *TRY(current());
    const std::shared_lock lock(session.calls);
    if (session.is_closing) return closed_error();
    return work(session);
  }

  // Returns the value of `work`, or throws its error.
  template <class Work>
  auto call(std::string_view path, Work work) {
    auto result = attempt(work);
    if (!result.ok()) fail(result.error(), path);
    return result.take();
  }

  // Whether `session` belongs to this process.
  static bool is_own(const Session& session);
  Status close();
  const std::string& name() const { return source_.name; }

  [[noreturn]] static void fail(const Error& error, std::string_view path);

 private:
  static Error closed_error() { return {EBADF, "the volume is closed"}; }
  Result<std::unique_ptr<Session>> open_session() const;
  Result<Session*> current();

  const Source source_;
  const SourceOptions options_;
  std::atomic<Session*> session_ = nullptr;
};

// This process, with no umask.
Caller own_identity();

}  // namespace v1
}  // namespace bigdir
