#include "client/preload/connection.h"

#include <algorithm>

#include "base/prefetch.h"
#include "client/preload/signals.h"

namespace bigdir::preload {
namespace {

using bypass::Channel;

// About 50 microseconds, which is more than a wake-up costs.
constexpr uint64_t kPollCycles = 1 << 17;
constexpr timespec kLivenessGap{0, 100'000'000};
// As through the mount, a caught SIGINT ends only a wait that has lasted half a second.
constexpr int kGapsBeforeInterrupt = 5;

// A line takes up to 300 ns from another core, but many can be on their way.
constexpr int64_t kPrefetchedBytes = 2048;

constexpr Reply kEnded{.is_declined = true, .reason = Fallback::kMounts};

std::array<Connection, 8> connections;
uint32_t last_serial = 0;
uint64_t all_requests = 0;

// Mounts that are not bigdir's, or whose server has said no.
std::array<Identity, 32> refused;
size_t refusals = 0;

bool is_same_mount(const Identity& a, const Identity& b) {
  return a.mount == b.mount && a.major == b.major && a.minor == b.minor;
}

// From the limit of the segment that Linux keeps for this, where the vDSO reads it too.
uint32_t current_core() {
  constexpr uint32_t kSelector = 15 * 8 + 3;
  constexpr uint32_t kCoreBits = 0xfff;
  uint32_t limit = kCoreBits;
  asm volatile("lsl %1, %0" : "+r"(limit) : "r"(kSelector) : "cc");
  return limit & kCoreBits;
}

long make_sealed_memory() {
  const long memory = sys(SYS_memfd_create, "bigdir", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (memory < 0) return memory;
  sys(SYS_ftruncate, memory, sizeof(Channel));
  sys(SYS_fcntl, memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW);
  return memory;
}

}  // namespace

uint64_t request_count() { return all_requests; }

bool Connection::is_refused(const Identity& directory) {
  // A FUSE mount has an anonymous device.
  return directory.mount == 0 || directory.major != 0 ||
         std::ranges::any_of(refused, [&](auto& one) { return is_same_mount(one, directory); });
}

bool Connection::exists() { return std::ranges::any_of(connections, &Connection::is_open); }

Connection* Connection::to(const Identity& directory, Place place) {
  for (Connection& known : connections) {
    if (known.is_open() && is_same_mount(known.mount_, directory)) return &known;
  }
  auto* unused = std::ranges::find(connections, false, &Connection::is_open);
  if (unused == connections.end()) return nullptr;
  const long opened = unused->open(directory, place);
  // A server that is full now may not be later, and another directory may be readable.
  if (opened < 0 && opened != -EBUSY && opened != -EACCES) {
    refused[refusals++ % refused.size()] = directory;
  }
  return opened < 0 ? nullptr : unused;
}

long Connection::open(const Identity& directory, Place place) {
  close();
  const long dir = sys(SYS_openat, place.dir, *place.path == '\0' ? "." : place.path,
                       O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (dir < 0) return dir;
  const long memory = make_sealed_memory();
  const bypass::Hello hello{.thread = static_cast<int32_t>(sys(SYS_gettid)),
                            .memory = static_cast<int32_t>(memory)};
  long result = memory < 0 ? memory : sys(SYS_ioctl, dir, bypass::kHelloCommand, &hello);
  if (result == 0) {
    result = sys(SYS_mmap, 0, sizeof(Channel), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
  }
  if (memory >= 0) sys(SYS_close, memory);
  sys(SYS_close, dir);
  if (result <= 0) return result < 0 ? result : -ENOTTY;

  sys(SYS_madvise, result, sizeof(Channel), MADV_DONTFORK);
  channel_ = reinterpret_cast<Channel*>(result);
  mount_ = {.mount = directory.mount, .major = directory.major, .minor = directory.minor};
  serial_ = ++last_serial;
  requests_ = 0;
  data_holds_ = unconfirmed_ = kNothing;
  lease_ = {};
  return 0;
}

void Connection::close() {
  if (channel_ == nullptr) return;
  channel_->has_ended = 1;
  channel_->requested = ++requests_;
  sys(SYS_futex, &channel_->requested, FUTEX_WAKE, 1);
  sys(SYS_munmap, channel_, sizeof(Channel));
  channel_ = nullptr;
  serial_ = 0;
}

void Connection::close_all() {
  for (Connection& connection : connections) connection.close();
}

void Connection::forget_all() { connections = {}; }

const Reply& Connection::call(const Request& request, void (*meanwhile)()) {
  Channel& channel = *channel_;
  data_holds_ = kNothing;
  ++all_requests;
  channel.request = request;
  channel.request.recheck = needs_recheck_;
  needs_recheck_ = false;
  const uint32_t core = current_core();
  channel.client_core.store(core, std::memory_order_relaxed);
  channel.requested = ++requests_;
  if (channel.server_sleeps != 0) sys(SYS_futex, &channel.requested, FUTEX_WAKE, 1);
  if (meanwhile != nullptr) meanwhile();
  if (!await_answer(requests_, core)) return kEnded;
  const int64_t bytes = std::min(channel.reply.result, kPrefetchedBytes);
  for (int64_t at = 0; at < bytes && request.op != Op::kWrite; at += Channel::kLine)
    prefetch_line(&channel.data[at]);
  unconfirmed_ = kNothing;
  if (channel.reply.lease != bypass::Lease::kNone) lease_.begin(channel.reply);
  return channel.reply;
}

bool Connection::finish_post(const Request& request) {
  if (!lease_.post(*channel_, request)) return false;
  ++posts_;
  ++all_requests;
  if (lease_.may_fail()) unconfirmed_ = request.handle;
  if (lease_.has_a_batch() && channel_->server_sleeps != 0 &&
      channel_->server_core != current_core()) {
    sys(SYS_futex, &channel_->requested, FUTEX_WAKE, 1);
  }
  return true;
}

void Connection::confirm_posts(HandleId handle) {
  if (handle == unconfirmed_) call({.op = Op::kRecheck});
}

bool Connection::await_answer(uint32_t number, uint32_t own_core) {
  Channel& channel = *channel_;
  if (const uint32_t core = channel.server_core;
      core != own_core && core != Channel::kNoCoreToSpare) {
    for (const uint64_t start = __builtin_ia32_rdtsc();
         __builtin_ia32_rdtsc() - start < kPollCycles; __builtin_ia32_pause()) {
      // These then arrive together with the number, and not after it.
      prefetch_line(&channel.reply.stat.seconds);
      prefetch_line(&channel.epoch);
      if (channel.answered == number) return true;
    }
  }
  channel.client_sleeps = 1;
  for (int gaps = 0; channel.answered != number && is_open();) {
    if (sys(SYS_futex, &channel.answered, FUTEX_WAIT, number - 1, &kLivenessGap) != -ETIMEDOUT) {
      continue;
    }
    if (++gaps >= kGapsBeforeInterrupt && SignalDeferral::has_termination()) {
      channel.is_interrupted = 1;
    }
    // It may have died before it could begin. The first request changes nothing.
    if (channel.server_thread == 0) channel.has_ended = 1;
  }
  channel.client_sleeps = 0;
  channel.is_interrupted = 0;
  return channel.answered == number;
}

void Connection::close_handle(HandleId handle) {
  if (data_holds_ == handle) data_holds_ = kNothing;
  lease_.end(handle);
  const uint32_t count = channel_->closed_count.load(std::memory_order_relaxed);
  channel_->closed[count % bypass::kMaxHandles].store(handle, std::memory_order_relaxed);
  channel_->closed_count.store(count + 1, std::memory_order_release);
}

}  // namespace bigdir::preload
