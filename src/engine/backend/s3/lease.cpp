#include "engine/backend/s3/lease.h"

#include <fmt/core.h>

#include "base/interrupt.h"
#include "base/log.h"
#include "engine/backend/backend.h"

namespace bigdir::s3 {
namespace {

using namespace std::chrono_literals;

constexpr Duration kAnnouncementDelay = 500ms;
constexpr Duration kReleasePollGap = 250ms;
constexpr int kMaxWriteTries = 8;

}  // namespace

Lease::Lease(Client& client, std::string volume_name, Duration length, Environment& environment)
    : client_(client),
      volume_name_(std::move(volume_name)),
      length_(length),
      environment_(environment) {}

Duration Lease::time_left(const FetchedSuperblock& found) const {
  const LeaseHolder& holder = found.object.holder;
  if (holder.state == LeaseHolder::State::kGone || holder.process.is_known_dead()) return {};
  // The service's clock is the one that both writers share. It counts whole seconds.
  const int64_t own_estimate =
      std::clamp<int64_t>(environment_.now().seconds - holder.renewed, 0, INT32_MAX);
  return holder.lease + 1s - std::max(found.age.value_or(1s * own_estimate), Duration::zero());
}

Result<FetchedSuperblock> Lease::await_release(Purpose purpose, Duration patience) {
  for (const Duration start = environment_.uptime();;) {
    Result<FetchedSuperblock> found = fetch_superblock(client_, client_.full_deadline());
    if (!found.ok() && found.code() != ENOENT) return found;
    const bool exists = found.ok() && !found->object.superblock.empty();
    if (purpose == Purpose::kOpen && !exists) return Error(ENOENT);
    if (purpose == Purpose::kCreate && exists) return Error(EEXIST, "there is already a volume");
    if (!found.ok()) return FetchedSuperblock{};

    const Duration left = time_left(*found);
    if (left <= Duration::zero()) return found;
    const LeaseHolder& holder = found->object.holder;
    const bool is_closing = holder.state == LeaseHolder::State::kClosing;
    if (environment_.uptime() - start > (is_closing ? kClosingTime : patience)) {
      return Error(EBUSY, fmt::format("the volume is in use: its writer is {}; if that has died, "
                                      "its lease ends in {} s",
                                      holder.process.describe(),
                                      std::chrono::ceil<std::chrono::seconds>(left).count()));
    }
    TRY(pause_for(environment_, kReleasePollGap));
  }
}

Result<SuperblockObject> Lease::acquire(Purpose purpose, Duration patience) {
  const FetchedSuperblock found = TRY(await_release(purpose, patience));
  write_mutex_.assume_held();  // No other thread has this object yet.
  support_ = TRY(probe_conditions(client_, environment_));
  version_ = found.version;
  confirmed_sequence_ = found.object.sequence;
  {
    const Lock lock(mutex_);
    object_ = found.object;
    if (purpose == Purpose::kCreate) object_.volume_id = environment_.random();
    object_.holder = {.state = LeaseHolder::State::kWriting,
                      .id = environment_.random(),
                      .process = ProcessId::own(),
                      .lease = length_};
  }
  if (const Status stored = store(client_.full_deadline()); !stored.ok()) {
    return lost_ ? Error(EBUSY, "the volume is in use: " + lost_->message()) : stored.error();
  }
  return found.object;
}

void Lease::start_renewing() {
  renewer_.start("bigdir-lease", [this] { return renew_if_due(); });
}

SuperblockObject Lease::object() {
  const Lock lock(mutex_);
  return object_;
}

Status Lease::store_if(const Deadline& deadline, absl::FunctionRef<bool()> is_needed) {
  return write_mutex_.run(deadline, "an earlier write of the superblock", [&] {
    write_mutex_.assume_held();
    return is_needed() ? store(deadline) : Status();
  });
}

Status Lease::store(const Deadline& deadline) {
  if (lost_) return *lost_;
  const Duration start = environment_.uptime();
  SuperblockObject sent;
  {
    const Lock lock(mutex_);
    ++object_.sequence;
    object_.holder.renewed = environment_.now().seconds;
    if (closing_)
      object_.holder.state =
          is_releasing_ ? LeaseHolder::State::kGone : LeaseHolder::State::kClosing;
    sent = object_;
  }
  // Otherwise the write would bring back the superblock of a volume that was deleted.
  if (!support_.notices_absence && !version_.empty()) TRY(read_back(sent, deadline));
  for (int tries = 0; tries < kMaxWriteTries; ++tries) {
    Result<Version> written =
        client_.put(kSuperblockName, encode(sent), version_, deadline, &limiter_);
    if (written.code() != EEXIST) {
      version_ = TRY(std::move(written));
    } else if (!TRY(read_back(sent, deadline))) {
      continue;
    }
    confirmed_sequence_ = sent.sequence;
    renewed_at_ = start;
    renewed_second_ = sent.holder.renewed;
    renewal_due_ = start + length_ / 3;
    return {};
  }
  return Error(EIO, "the store refuses writes whose condition holds");
}

Result<bool> Lease::read_back(const SuperblockObject& sent, const Deadline& deadline) {
  const Result<FetchedSuperblock> found = fetch_superblock(client_, deadline);
  if (found.code() == ENOENT) {
    if (version_.empty()) return false;
    return *(lost_ = Error(Error::kFatal, "the volume has been deleted"));
  }
  const SuperblockObject there = TRY(found).object;
  if (there.volume_id == sent.volume_id && there.sequence < confirmed_sequence_) {
    return Error(EIO, "the store gave an older superblock than it had confirmed");
  }
  if (there.holder.id != sent.holder.id) {
    if (found->version == version_) return false;
    return *(lost_ = Error(Error::kFatal,
                           there.holder.process.describe() + " has taken over as its writer"));
  }
  // If it is ours but not `sent`, it is an earlier write that arrived after it timed out.
  version_ = found->version;
  return there.sequence == sent.sequence;
}

Status Lease::write_superblock(std::string_view superblock, uint64_t segment_bytes) {
  return store_if(client_.full_deadline(), [&] {
    const Lock lock(mutex_);
    object_.superblock = superblock;
    object_.segment_bytes = segment_bytes;
    return true;
  });
}

Status Lease::renew() {
  return store_if(client_.full_deadline(), [] { return true; });
}

bool Lease::has_lapsed() const {
  return environment_.uptime() - renewed_at_.load() > length_ ||
         environment_.now().seconds - renewed_second_ > length_ / 1s + 1;
}

Status Lease::renew_if_lapsed() {
  if (!has_lapsed()) return {};
  return store_if(client_.full_deadline(), [this] { return has_lapsed(); });
}

NextRun Lease::renew_if_due() {
  const InterruptScope until_released(
      [this] { return is_releasing_ ? Error(Error::kCancelled) : Status(); });
  // The deadline is short, since a commit may be waiting to write.
  const Status renewed = store_if(client_.short_deadline(),
                                  [this] { return environment_.uptime() >= renewal_due_.load(); });
  if (renewed.ok()) return std::max<Duration>(renewal_due_.load() - environment_.uptime(), 1ms);
  if (!renewed.is(Error::kFatal)) return 1s;
  log_line(fmt::format("{}: {}", volume_name_, renewed.error().message()));
  return std::nullopt;
}

void Lease::begin_closing() {
  if (closing_.exchange(true)) return;
  renewal_due_ = environment_.uptime() + kAnnouncementDelay;
  renewer_.wake();
}

void Lease::release() {
  const Deadline deadline(environment_, client_.is_in_outage() ? 1s : kShortTimeout);
  closing_ = is_releasing_ = true;
  renewer_.stop();
  const InterruptScope limit([&] { return deadline.check("no answer"); });
  (void)store_if(deadline, [] { return true; });
}

}  // namespace bigdir::s3
