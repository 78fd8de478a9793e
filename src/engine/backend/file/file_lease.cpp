#include "engine/backend/file/file_lease.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/blocking.h"
#include "base/codec.h"
#include "base/hash.h"
#include "base/interrupt.h"
#include "base/log.h"

namespace bigdir {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kKnockOffset = 4 * kSectorBytes;  // After the copies of the superblock.
constexpr uint64_t kOwnerOffset = kKnockOffset + kSectorBytes;
constexpr uint64_t kAnswerOffset = kOwnerOffset + kSectorBytes;
static_assert(kAnswerOffset + kSectorBytes <= kMinSegmentBytes);

constexpr Duration kRenewalGap = 1s;
// So that a writer whose thread keeps up never has to read before it writes.
constexpr Duration kTrustTime = 2 * kRenewalGap;
// The margin is for a write that had just been checked to arrive.
constexpr Duration kFencingTime = kTrustTime + 1s;
constexpr size_t kMaxHostNameBytes = 255;

// What each of the sectors holds. Only the owner's names a process.
struct LeaseRecord {
  uint64_t writer = 0;
  uint64_t nonce = 0;
  uint8_t state = 0;
  bool is_local = false;  // The writer has the file on a filesystem of its own machine.
  ProcessId process;
};

std::string encode_lease(const LeaseRecord& record) {
  const std::string_view host = std::string_view(record.process.host).substr(0, kMaxHostNameBytes);
  Encoder<kMaxHostNameBytes + 8 * kMaxNumberBytes> out;
  out.fixed(record.writer, 8);
  out.fixed(record.nonce, 8);
  out.byte(record.state);
  out.byte(record.is_local ? 1 : 0);
  out.fixed(record.process.pid_space, 8);
  out.number(record.process.pid);
  out.byte(host.size());
  out.bytes(host);
  out.fixed(checksum(out.view()), 8);
  std::string sector(out.view());
  sector.resize(kSectorBytes);
  return sector;
}

std::optional<LeaseRecord> decode_lease(std::string_view sector) {
  Decoder in(sector);
  LeaseRecord record{in.fixed(8), in.fixed(8), in.byte(), in.byte() != 0};
  record.process.pid_space = in.fixed(8);
  record.process.pid = in.number<uint32_t>();
  record.process.host = in.bytes(in.byte());
  const std::string_view covered = sector.substr(0, sector.size() - in.remaining());
  const bool is_whole = checksum_matches(covered, in.fixed(8)) && in.ok() && record.writer != 0;
  return is_whole ? std::optional(record) : std::nullopt;
}

}  // namespace

struct FileLease::Sectors {
  std::string knock;
  std::string owner;
  std::string answer;

  // One that is bad, or was never written, is blank.
  static Result<Sectors> read(Disk& disk) {
    std::string all(3 * kSectorBytes, '\0');
    // On the machine that has the disk, its one cache is as good, and lets the disk sleep.
    const bool have_all =
        (disk.is_shared() ? disk.read_direct(kKnockOffset, all) : disk.read(kKnockOffset, all))
            .ok();
    if (!have_all && disk.is_shared()) disk.revalidate();
    for (uint64_t at = 0; !have_all && at < all.size(); at += kSectorBytes) {
      const std::span<char> sector = std::span(all).subspan(at, kSectorBytes);
      const Result<size_t> count = read_or_diagnose(disk, kKnockOffset + at, sector);
      if (count.ok()) continue;
      if (!count.is(Error::kDamage)) return count.error();
      std::ranges::fill(sector, '\0');
    }
    return Sectors{all.substr(0, kSectorBytes), all.substr(kSectorBytes, kSectorBytes),
                   all.substr(2 * kSectorBytes)};
  }

  State state_of(const LeaseRecord& holder) const {
    const std::optional<LeaseRecord> said = decode_lease(answer);
    return said && said->writer == holder.writer ? State{said->state} : State::kWriting;
  }

  // The owner, unless it is known to write no more.
  std::optional<LeaseRecord> rival(const Disk& disk, uint64_t own_id) const {
    std::optional<LeaseRecord> holder = decode_lease(owner);
    // Between two local users the host's lock is the truth, and it has been granted.
    if (!holder || holder->writer == own_id || state_of(*holder) == State::kReleased ||
        (holder->is_local && !disk.is_shared()) || holder->process.is_known_dead()) {
      return std::nullopt;
    }
    return holder;
  }
};

FileLease::FileLease(Disk& disk, std::string volume_name, Environment& environment)
    : disk_(disk),
      volume_name_(std::move(volume_name)),
      environment_(environment),
      id_(Environment::system().random() | 1) {}

FileLease::~FileLease() {
  disk_.cancel_waiting();
  renewer_.stop();
  const Lock lock(mutex_);
  // If this fails, the next writer only has to wait.
  if (is_held_ && !lost_) (void)answer(State::kReleased);
}

std::optional<ProcessId> FileLease::holder(Disk& disk) {
  const Result<Sectors> sectors = Sectors::read(disk);
  const std::optional<LeaseRecord> owner =
      sectors.ok() ? decode_lease(sectors->owner) : std::nullopt;
  if (!owner || sectors->state_of(*owner) == State::kReleased) return std::nullopt;
  return owner->process;
}

Error FileLease::in_use_by(const ProcessId& writer) {
  return {EBUSY, "the volume is in use: its writer is " + writer.describe()};
}

Status FileLease::acquire(Duration time_to_answer, Duration patience) {
  for (bool must_fence = false;; must_fence = true) {
    const Sectors seen = TRY(await_vacancy(time_to_answer, patience));
    const Result<bool> claimed = claim(seen);
    if (may_do_without(claimed) || TRY(claimed)) {
      is_held_ = true;
      if (const Lock lock(mutex_); !claimed.ok()) unclaimed_owner_ = seen.owner;
      has_replaced_rival_ = seen.rival(disk_, id_).has_value();
      if (must_fence || has_replaced_rival_) TRY(pause_for(environment_, kFencingTime));
      if (disk_.is_shared()) disk_.revalidate();
      const Status held = check();
      return held.is(Error::kFatal)
                 ? Error(EBUSY, "the volume is in use: " + held.error().message())
                 : held;
    }
    // A random back-off, so that the two do not collide again.
    TRY(pause_for(environment_,
                  static_cast<int>(Environment::system().random() % 4) * kInterruptPollGap));
  }
}

// Deleting must work on a full disk, where these sectors may still be holes. Nobody else can claim
// the lease either until there is space, and each renewal tries again.
bool FileLease::may_do_without(const Result<bool>& claimed) const {
  return is_lack_of_space(claimed.code()) && !disk_.is_shared();
}

Result<FileLease::Sectors> FileLease::await_vacancy(Duration time_to_answer, Duration patience) {
  const Duration start = environment_.uptime();
  std::optional<Sectors> knocked_at;
  Duration deadline{};
  for (bool has_warned = false;; TRY(pause_for(environment_, kInterruptPollGap))) {
    const Sectors now = TRY(Sectors::read(disk_));
    const std::optional<LeaseRecord> rival = now.rival(disk_, id_);
    if (!rival) return now;
    const Duration waited = environment_.uptime() - start;
    const bool is_same_owner = knocked_at && knocked_at->owner == now.owner;
    if (is_same_owner && knocked_at->answer == now.answer) {
      if (environment_.uptime() >= deadline) return now;
      if (waited > kTrustTime + kNoticeTime && !std::exchange(has_warned, true)) {
        log_line(fmt::format("{}: its writer, {}, does not answer; taking over in {} s",
                             volume_name_, rival->process.describe(),
                             (deadline - environment_.uptime()) / 1s));
      }
      continue;
    }
    const bool is_closing = now.state_of(*rival) == State::kClosing;
    if (is_same_owner && waited > (is_closing ? kClosingTime : patience)) {
      return in_use_by(rival->process);
    }
    TRY(knock());
    knocked_at = now;
    deadline = environment_.uptime() + std::max(time_to_answer, kFencingTime);
  }
}

// Lamport's splitter: of those who saw the same owner, at most one finds its own knock at the end.
Result<bool> FileLease::claim(const Sectors& seen) {
  const std::string own_knock = TRY(knock());
  if (TRY(Sectors::read(disk_)).owner != seen.owner) return false;
  TRY(write(
      kOwnerOffset,
      encode_lease({.writer = id_, .is_local = !disk_.is_shared(), .process = ProcessId::own()})));
  return TRY(Sectors::read(disk_)).knock == own_knock;
}

Result<std::string> FileLease::knock() {
  std::string sector = encode_lease({.writer = id_, .nonce = Environment::system().random()});
  TRY(write(kKnockOffset, sector));
  return sector;
}

void FileLease::start_renewing() {
  renewer_.start("bigdir-lease", [this]() -> NextRun {
    if (is_up_to_date_) disk_.wait_for_change();
    const Lock lock(mutex_);
    is_up_to_date_ = renew().ok();
    return lost_ ? std::nullopt : NextRun(kRenewalGap);
  });
}

Status FileLease::check() {
  const auto is_trusted = [this] { return environment_.uptime() < trusted_until_.load(); };
  if (is_trusted()) return {};
  const BlockingScope blocking;
  const Lock lock(mutex_);
  if (!is_trusted()) TRY(renew());
  return is_trusted() ? Status()
                      : Error(Error::kTimedOut, "the host is too slow to confirm the lease");
}

Status FileLease::renew() {
  if (lost_) return *lost_;
  const Duration start = environment_.uptime();
  const Sectors now = TRY(Sectors::read(disk_));
  const std::optional<LeaseRecord> owner = decode_lease(now.owner);
  const bool is_unclaimed = !owner || now.owner == unclaimed_owner_;
  if (!is_unclaimed && owner->writer != id_) {
    lost_ = Error(Error::kFatal, owner->process.describe() + " has taken over as its writer");
    trusted_until_ = Duration::zero();
    return *lost_;
  }
  // A sector that fails its checksum is damaged, or another is writing it at this moment.
  if (const Result<bool> claimed = is_unclaimed ? claim(now) : true;
      !may_do_without(claimed) && !TRY(claimed)) {
    return Error(EAGAIN, "another writer is claiming the volume");
  }
  trusted_until_ = start + kTrustTime;
  if (now.knock != answered_knock_ && answer(closing_ ? State::kClosing : State::kWriting).ok()) {
    answered_knock_ = now.knock;
  }
  return {};
}

Status FileLease::answer(State state) {
  return write(
      kAnswerOffset,
      encode_lease({.writer = id_, .nonce = Environment::system().random(), .state = raw(state)}));
}

Status FileLease::write(uint64_t offset, std::string_view sector) {
  return disk_.is_shared() ? disk_.write_direct(offset, sector) : disk_.write(offset, sector);
}

}  // namespace bigdir
