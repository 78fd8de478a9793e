#include "s3/lease.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <csignal>

#include "base/blocking.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"

namespace bigdir::s3 {
namespace {

using namespace std::chrono_literals;

// umount(2) does not wait for the server, which needs a moment to say that it is closing.
constexpr Duration kNoticeTime = 2s;
constexpr Duration kClosingTime = 10min;
constexpr Duration kAnnouncementDelay = 500ms;
constexpr Duration kVacancyPollGap = 250ms;
constexpr int kMaxWriteTries = 8;

uint64_t own_pid_space() {
  const Result<std::string> boot = read_text_file("/proc/sys/kernel/random/boot_id");
  struct stat space{};
  if (!boot.ok() || ::stat("/proc/self/ns/pid", &space) != 0) return 0;
  return keyed_hash(*boot, space.st_ino);
}

bool died_here(const Holder& holder) {
  const auto pid = static_cast<pid_t>(holder.pid);
  return holder.pid_space != 0 && holder.pid_space == own_pid_space() && pid > 0 &&
         ::kill(pid, 0) != 0 && errno == ESRCH;
}

std::string own_host_name() {
  utsname names{};
  ::uname(&names);
  return names.nodename;
}

// Tries both conditions on an object of its own, where it does no harm if they are ignored.
Status check_conditions(Client& client, Duration patience) {
  const std::string name = "bigdir.probe";
  const auto try_put = [&](const std::string& etag) {
    return client.put(name, "Shows that this store honours conditional writes.\n", etag, patience);
  };
  Result<std::string> outcome = try_put("");
  if (outcome.ok()) outcome = try_put("");
  if (outcome.code() == EEXIST) outcome = try_put(fmt::format("\"{:032}\"", 0));
  if (outcome.code() == EEXIST) return {};
  if (!outcome.ok() && outcome.code() != ENOTSUP) return outcome.error();
  (void)client.remove(name, patience);
  return Error(ENOTSUP,
               "this store does not honour conditional writes, so it could not keep two writers "
               "apart; it can only be read");
}

}  // namespace

Lease::Lease(Client& client, std::string volume_name, Duration length, Duration patience,
             Environment& environment)
    : client_(client),
      volume_name_(std::move(volume_name)),
      length_(length),
      patience_(patience),
      environment_(environment) {}

Duration Lease::time_left(const FetchedRoot& found) const {
  const Holder& holder = found.object.holder;
  if (holder.state == Holder::State::kGone || died_here(holder)) return {};
  // The service's clock is the one that both writers share. It counts whole seconds.
  const int64_t own_estimate =
      std::clamp<int64_t>(environment_.now().seconds - holder.renewed, 0, INT32_MAX);
  return holder.lease + 1s - std::max(found.age.value_or(1s * own_estimate), Duration::zero());
}

Result<FetchedRoot> Lease::await_vacancy(Purpose purpose) {
  for (const Duration start = environment_.uptime();; environment_.sleep(kVacancyPollGap)) {
    Result<FetchedRoot> found = fetch_root(client_, std::min(patience_, kBriefPatience));
    if (!found.ok() && found.code() != ENOENT) return found;
    const bool exists = found.ok() && !found->object.root.empty();
    if (purpose == Purpose::kOpen && !exists) return Error(ENOENT);
    if (purpose == Purpose::kCreate && exists) return Error(EEXIST, "there is already a volume");
    if (!found.ok()) return FetchedRoot{};

    const Duration left = time_left(*found);
    if (left <= Duration::zero()) return found;
    const Holder& holder = found->object.holder;
    const bool is_closing = holder.state == Holder::State::kClosing;
    if (environment_.uptime() - start > (is_closing ? kClosingTime : kNoticeTime)) {
      return Error(EBUSY, fmt::format("the volume is in use: its writer is {}; if that has died, "
                                      "its lease ends in {} s",
                                      holder.describe(),
                                      std::chrono::ceil<std::chrono::seconds>(left).count()));
    }
  }
}

Result<RootObject> Lease::acquire(Purpose purpose) {
  const FetchedRoot found = TRY(await_vacancy(purpose));
  TRY(check_conditions(client_, patience_));
  const Lock lock(mutex_);
  object_ = found.object;
  etag_ = found.etag;
  if (purpose == Purpose::kCreate) object_.volume_id = environment_.random();
  object_.holder = {.id = environment_.random(),
                    .host = own_host_name(),
                    .pid_space = own_pid_space(),
                    .pid = static_cast<uint32_t>(::getpid()),
                    .lease = length_};
  object_.holder.state = Holder::State::kWriting;
  if (const Status stored = store(patience_); !stored.ok()) {
    return lost_ ? Error(EBUSY, "the volume is in use: " + lost_->message()) : stored.error();
  }
  return found.object;
}

void Lease::keep() {
  renewer_.start("bigdir-lease", [this] { return renewal_turn(); });
}

RootObject Lease::object() {
  const Lock lock(mutex_);
  return object_;
}

Status Lease::store(Duration patience) {
  if (lost_) return *lost_;
  const Duration start = environment_.uptime();
  ++object_.sequence;
  object_.holder.renewed = environment_.now().seconds;
  if (closing_ && object_.holder.state == Holder::State::kWriting) {
    object_.holder.state = Holder::State::kClosing;
  }
  const std::string bytes = encode(object_);
  for (int tries = 0; tries < kMaxWriteTries; ++tries) {
    Result<std::string> etag = client_.put(kRootName, bytes, etag_, patience);
    if (etag.code() != EEXIST) {
      etag_ = TRY(std::move(etag));
    } else if (!TRY(read_back(bytes, patience))) {
      continue;
    }
    renewed_at_ = start;
    renewal_due_ = start + length_ / 3;
    return {};
  }
  return Error(EIO, "the store refuses writes whose condition holds");
}

Result<bool> Lease::read_back(const std::string& sent, Duration patience) {
  const Result<FetchedRoot> found = fetch_root(client_, patience);
  if (found.code() == ENOENT) {
    lost_ = Error(EIO, "the volume has been deleted");
  } else if (TRY(found).object.holder.id != object_.holder.id) {
    lost_ = Error(EIO, found->object.holder.describe() + " has taken over as its writer");
  }
  if (lost_) return *lost_;
  // If it is ours but not this one, it is an earlier write that arrived after we gave it up.
  etag_ = found->etag;
  return encode(found->object) == sent;
}

Status Lease::write_root(std::string_view root, uint64_t segment_bytes) {
  const BlockingScope blocking;
  const Lock lock(mutex_);
  object_.root = root;
  object_.segment_bytes = segment_bytes;
  return store(patience_);
}

Status Lease::renew() {
  const BlockingScope blocking;
  const Lock lock(mutex_);
  return store(patience_);
}

Status Lease::renew_if_lapsed() {
  const auto has_lapsed = [this] { return environment_.uptime() - renewed_at_.load() > length_; };
  if (!has_lapsed()) return {};
  const BlockingScope blocking;
  const Lock lock(mutex_);
  // In an outage it is for the uploads to fail, at their own time-out.
  if (has_lapsed()) (void)store(std::min(patience_, kBriefPatience));
  return lost_ ? Status(*lost_) : Status();
}

NextTurn Lease::renewal_turn() {
  const Lock lock(mutex_);
  if (lost_) return std::nullopt;
  if (environment_.uptime() >= renewal_due_.load()) {
    // A commit may be waiting for the lock, so this leaves it free between tries.
    if (!store(std::min(patience_, kBriefPatience)).ok()) {
      if (lost_) log_line(fmt::format("{}: {}", volume_name_, lost_->message()));
      return 1s;
    }
  }
  return std::max<Duration>(renewal_due_.load() - environment_.uptime(), 1ms);
}

void Lease::begin_closing() {
  if (closing_.exchange(true)) return;
  renewal_due_ = environment_.uptime() + kAnnouncementDelay;
  renewer_.wake();
}

void Lease::release() {
  renewer_.stop();
  const Lock lock(mutex_);
  object_.holder.state = Holder::State::kGone;
  (void)store(std::min(patience_, kBriefPatience));
}

}  // namespace bigdir::s3
