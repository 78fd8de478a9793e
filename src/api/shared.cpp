#include "api/shared.h"

#include <pthread.h>
#include <unistd.h>

#include "base/log.h"
#include "base/machine.h"

namespace bigdir {
inline namespace v1 {
namespace {

std::atomic<uint64_t> forks_so_far = 0;

}  // namespace

Result<std::shared_ptr<Volume::Shared>> Volume::Shared::open(const std::string& location, Mode mode,
                                                             const Options& options) {
  [[maybe_unused]] static const int registered =
      ::pthread_atfork(nullptr, nullptr, [] { ++forks_so_far; });

  if (location.find('\0') != std::string::npos) return Error(EINVAL);
  const Source source = TRY(parse_source(location));
  if (source.kind != SourceKind::kVolume) {
    return Error(source.kind == SourceKind::kDirectory ? EISDIR : EINVAL, "not a volume");
  }
  SourceOptions wanted{.read_only = mode == Mode::kRead, .compress = options.compress};
  // A bucket keeps an old state only for a while, and a program may read for days.
  wanted.follow = wanted.read_only && source.in_bucket();
  if (options.memory_bytes != 0) {
    TRY(apply_source_option(wanted, source.kind, "memory=" + std::to_string(options.memory_bytes)));
  }
  if (mode == Mode::kCreate && !source_exists(source)) TRY(create_source(source, wanted));
  auto shared = std::make_shared<Shared>(source, wanted);
  shared->session_ = TRY(shared->open_session()).release();
  return shared;
}

Volume::Shared::~Shared() {
  if (session_ == nullptr || !is_own(*session_)) return;
  if (const Status closed = close(); !closed.ok()) log_line(closed.error().message());
  delete session_.load();
}

bool Volume::Shared::is_own(const Session& session) { return session.forks == forks_so_far; }

Status Volume::Shared::close() {
  Session& session = *session_;
  session.is_closing = true;
  if (!is_own(session)) return {};
  const std::lock_guard lock(session.calls);
  const std::unique_ptr<Filesystem> fs = std::move(session.fs);
  return fs == nullptr ? Status() : fs->close();
}

void Volume::Shared::fail(const Error& error, std::string_view path) {
  // The inode that a name led to has been removed since.
  const int code = error.code() == ESTALE ? ENOENT : error.code();
  const bool says_more = error.message() != Error(error.code()).message();
  throw std::filesystem::filesystem_error(says_more ? error.message() : "bigdir", path,
                                          {code, std::generic_category()});
}

Result<std::unique_ptr<Session>> Volume::Shared::open_session() const {
  // A volume leaves an eighth of its budget to its front end.
  return std::make_unique<Session>(TRY(open_source(source_, options_)), forks_so_far,
                                   memory_budget(options_, usable_memory_bytes()) / 8);
}

Result<Session*> Volume::Shared::current() {
  Session* session = session_;
  if (session->is_closing) return closed_error();
  if (is_own(*session)) return session;
  if (!options_.read_only)
    return Error(EBADF, "a volume opened for writing is not inherited by fork");

  std::unique_ptr<Session> fresh = TRY(open_session());
  if (session_.compare_exchange_strong(session, fresh.get())) return fresh.release();
  TRY(fresh->fs->close());  // Another thread was first.
  return session;
}

Caller own_identity() { return {.uid = ::geteuid(), .gid = ::getegid()}; }

}  // namespace v1
}  // namespace bigdir
