#include "client/lib/shared.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <thread>

#include "base/log.h"
#include "base/machine.h"
#include "fs/source/clones.h"

namespace bigdir {
inline namespace v2 {

Result<Source> parse_location(const std::string& location) {
  if (location.find('\0') != std::string::npos) return Error(EINVAL);
  return parse_source(location);
}

Result<SourceOptions> source_options_for(const Source& source, Mode mode, const Options& options) {
  if (source.kind != SourceKind::kVolume) {
    return Error(source.kind == SourceKind::kDirectory ? EISDIR : EINVAL, "not a volume");
  }
  if (options.umask > ACCESSPERMS) return Error(EINVAL, "a umask is at most 0777");

  SourceOptions wanted{.read_only = mode == Mode::kRead, .compress = options.compress};
  // A writer keeps an old state only for a while, and a program may read for days.
  wanted.follow = wanted.read_only;
  const auto apply = [&](std::string_view name, const auto& value) {
    return apply_source_option(wanted, source.kind, fmt::format("{}={}", name, value));
  };
  if (options.memory_bytes != 0) TRY(apply("memory", options.memory_bytes));
  if (options.timeout) TRY(apply("timeout", options.timeout->count()));
  if (options.snapshot) TRY(apply("snapshot", *options.snapshot));
  wanted.passphrase = options.passphrase.value_or("");
  if (wanted.passphrase.ends_with('\n')) wanted.passphrase.pop_back();  // As in a key file.
  if (options.passphrase && wanted.passphrase.empty())
    return Error(EINVAL, "the passphrase is empty");
  for (const std::string& option : options.mount_options) {
    if (option.find('\0') != std::string::npos) return Error(EINVAL, "an option holds a NUL");
    TRY(apply_source_option(wanted, source.kind, option));
  }
  if (!wanted.snapshot.empty() && mode != Mode::kRead)
    return Error(EROFS, "a snapshot cannot be written");
  if (wanted.read_only != (mode == Mode::kRead))
    return Error(EINVAL, "an option contradicts the mode");
  if (wanted.branch) wanted.branch_location = new_branch_location(source);
  return wanted;
}

Result<std::shared_ptr<Volume::Shared>> Volume::Shared::open(const std::string& location, Mode mode,
                                                             const Options& options) {
  const Source source = TRY(parse_location(location));
  return start(source, TRY(source_options_for(source, mode, options)), mode, options);
}

Result<std::shared_ptr<Volume::Shared>> Volume::Shared::open_state(const std::string& location,
                                                                   const Options& options,
                                                                   std::string superblock) {
  const Source source = TRY(parse_location(location));
  SourceOptions wanted = TRY(source_options_for(source, Mode::kRead, options));
  wanted.follow = false;
  wanted.superblock = std::move(superblock);
  std::unique_ptr<Backend> holder;  // Keeps that state in place until the session does.
  if (wanted.superblock.empty() && wanted.snapshot.empty()) {
    holder = TRY(open_backend(source, wanted, OpenMode::kRead));
    wanted.superblock = TRY(holder->named(holder->read_superblock()));
  }
  return start(source, std::move(wanted), Mode::kRead, options);
}

Result<std::shared_ptr<Volume::Shared>> Volume::Shared::start(const Source& source,
                                                              SourceOptions wanted, Mode mode,
                                                              const Options& options) {
  std::shared_ptr<Shared> shared(new Shared(source, std::move(wanted), options), release);
  if (const Status opened = shared->open_first(mode); !opened.ok())
    return shared->explain(opened.error());
  shared->register_for_exit();
  block_during_exit();  // It may have registered after the exit handler ran.
  return shared;
}

const std::shared_ptr<Volume::Shared>& Volume::Shared::of(const Volume& volume) {
  if (volume.shared_ == nullptr) fail_as_moved_from();
  return volume.shared_;
}

Volume::Shared::Shared(Source source, SourceOptions source_options, Options options)
    : source_(std::move(source)),
      source_options_(std::move(source_options)),
      options_(std::move(options)) {}

Result<std::unique_ptr<Session>> Volume::Shared::open_session(const Source& source) const {
  return std::make_unique<Session>(TRY(open_volume_source(source, source_options_)), options_.umask,
                                   spare_bytes());
}

uint64_t Volume::Shared::spare_bytes() const {
  return memory_budget(source_options_, usable_memory_bytes()) / 8;
}

Error Volume::Shared::explain(const Error& error) const {
  if (source_options_.superblock.empty() || !error.is(Error::kDamage, Error::kStale)) return error;
  const auto backend = open_backend(source_, source_options_, OpenMode::kSnapshot);
  if (!backend.ok()) return error;
  const Result<std::string> newest = (*backend)->read_superblock();
  if (!newest.ok() || *newest == source_options_.superblock) return error;
  return Error(Error::kStale,
               "the volume has changed, and its earlier state is gone; read a snapshot (" +
                   error.message() + ")");
}

Status Volume::Shared::open_first(Mode mode) {
  const InterruptScope scope([this] { return poll_interrupted(); });
  Result<std::unique_ptr<Session>> opened = open_session(source_);
  if (opened.code() == ENOENT && mode == Mode::kCreate) {
    // Another process may be first.
    if (Status made = create_source(source_, source_options_); made.code() != EEXIST) TRY(made);
    opened = open_session(source_);
  }
  session_ = TRY(std::move(opened)).release();
  generation_ = session_.load()->fs->traits().generation;
  if (mode == Mode::kRead && !source_.in_bucket()) {
    host_fd_ = ::open(source_.location.c_str(), O_PATH | O_CLOEXEC);
    session_.load()->host_file = UniqueFd(host_fd_);
    ::fstat(host_fd_, &host_status_);
  }
  return {};
}

Result<std::unique_ptr<Session>> Volume::Shared::reopen() const {
  Source source = source_;
  struct stat named{};
  if (host_fd_ >= 0 &&
      (::stat(source.location.c_str(), &named) != 0 || named.st_dev != host_status_.st_dev ||
       named.st_ino != host_status_.st_ino)) {
    source.location = fmt::format("/proc/self/fd/{}", host_fd_);
  }
  Result<std::unique_ptr<Session>> opened = open_session(source);
  if (opened.ok() && (*opened)->fs->traits().generation == generation_) return opened;
  // ENOENT would be taken for the file that the caller asked for.
  if (opened.code() != ENOENT) TRY(TRY(std::move(opened))->fs->close());
  return Error(Error::kStale, "the volume has been removed or replaced since it was opened");
}

Result<Session*> Volume::Shared::current() {
  if (is_closed_) return closed_error();
  Session* session = session_;
  if (session->is_own()) return session;
  if (!source_options_.read_only) {
    return Error(EBADF, "a volume opened for writing is not inherited by fork");
  }

  std::unique_ptr<Session> fresh = TRY(reopen());
  if (!session_.compare_exchange_strong(session, fresh.get())) {
    TRY(fresh->fs->close());  // Another thread was first.
    return session;
  }
  register_for_exit();
  return fresh.release();
}

Status Volume::Shared::poll_interrupted() const {
  return options_.interrupted && options_.interrupted() ? Error(Error::kInterrupted) : Status();
}

Status Volume::Shared::run_cleanup(Session& session, absl::FunctionRef<Status()> work) {
  if (!session.is_own()) return {};
  if (entered_ == this) return reentered_error();
  const Entry entry(*this);
  const SharedLock lock(session.calls);
  return session.fs == nullptr ? Status() : work();
}

Status Volume::Shared::close() {
  Session& session = *session_;
  if (!session.is_own()) {
    is_closed_ = true;
    return {};
  }
  if (entered_ == this) return reentered_error();
  const Entry entry(*this);
  const auto closing = TRY(lock_unless_interrupted(session.closing));
  if (session.fs == nullptr) return {};

  is_closed_ = true;  // This also ends the waits of the calls that are under way.
  // Poll, to avoid a deadlock. A queued writer would block a file's close, whose thread may hold a
  // lock (such as Python's GIL) that a running call needs in order to finish.
  while (!session.calls.try_lock()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  const Lock alone(session.calls, std::adopt_lock);
  const Status stored = session.sync(/*is_last=*/true);
  if (stored.is(Error::kInterrupted)) {
    is_closed_ = false;
    return stored;
  }
  const InterruptScope wait_once(
      [&] { return stored.gave_up() ? Error(Error::kInterrupted) : Status(); });
  const Status closed = std::exchange(session.fs, nullptr)->close();
  session.host_file = {};
  session.process.reset();
  TRY(stored);
  if (!closed.is(Error::kInterrupted)) return closed;
  // The data is already durable, but a branch's is not yet where it belongs.
  return source_options_.branch ? Error(EIO, closed.error().message()) : Status();
}

void Volume::Shared::release(Shared* shared) {
  Session* session = shared->session_;
  const bool is_own = session != nullptr && session->is_own();
  const Status closed = is_own ? shared->close() : Status();
  // It stays open, and the end of the process tries again.
  if (closed.is(Error::kInterrupted) || closed.code() == EDEADLK) return;
  shared->report_close_failure(closed);
  shared->unregister();
  if (is_own) delete session;
  delete shared;
}

void Volume::Shared::close_at_exit() { report_close_failure(close()); }

void Volume::Shared::report_close_failure(const Status& closed) const {
  if (closed.ok() || source_options_.read_only) return;
  const Error error = closed.error().within(source_.name);
  session_.load()->is_failure_reported ? log_line(error.message()) : report_loss(error);
}

void Volume::Shared::fail(const Error& error, std::string_view path) {
  if (error.code() == EBADF) block_during_exit();
  throw std::filesystem::filesystem_error(error.has_message() ? error.message() : "bigdir", path,
                                          {error.code(), std::generic_category()});
}

void Volume::Shared::fail_as_moved_from() { fail(Error(EBADF, "the object was moved from"), ""); }

}  // namespace v2
}  // namespace bigdir
