#include "server/bypass/write_behind.h"

#include <algorithm>
#include <cstring>

#include "base/blocking.h"
#include "base/interrupt.h"
#include "server/bypass/attr_change.h"

namespace bigdir::bypass {
namespace {

// Each post may dirty a page at either end, and takes a few records.
constexpr uint64_t kRoomBytes = kMaxPostedBytes + kMaxPosts * 3 * kPageBytes;

// The client may change it meanwhile.
Post copy_of(const Post& shared) {
  Post post;
  std::memcpy(&post, &shared, sizeof post);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return post;
}

bool continues(const Request& first, const Request& next) {
  return first.op == Op::kWrite && next.op == Op::kWrite &&
         next.offset == first.offset + first.length;
}

}  // namespace

WriteBehind::Moment WriteBehind::Moment::now() {
  const Time time = Environment::system().now();
  Moment moment{std::chrono::seconds(time.seconds) + Duration(time.nanoseconds)};
#if defined(__x86_64__)
  moment.cycles = __builtin_ia32_rdtsc();
#endif
  return moment;
}

std::optional<WriteBehind::Terms> WriteBehind::grant(Channel& client, const Caller& caller,
                                                     Ino file,
                                                     absl::FunctionRef<Lease(const Attr&)> decide) {
  if (visitors_.sum() != 1) return std::nullopt;
  const Lock lock(mutex_);
  holder_ = &client;
  const Result<Attr> attr = visitors_.sum() == 1 ? fs_.check_room(file, kRoomBytes) : Error(EBUSY);
  if (!attr.ok()) return holder_ = nullptr, std::nullopt;
  caller_ = caller;
  file_ = file;
  lease_ = decide(*attr);
  began_ = Moment::now();
  made_bytes_ = 0;
  made_.store(0, std::memory_order_relaxed);
  client.posted.store(0, std::memory_order_release);
  return Terms{lease_, attr->size};
}

void WriteBehind::catch_up(const Channel& client) {
  if (!is_behind(client)) return;
  const Lock lock(mutex_);
  if (holder_ == &client && !make_posts(client.posted)) finish();
}

void WriteBehind::end(const Channel& client) {
  if (holder_ != &client) return;
  if (!mutex_.try_lock()) {
    const BlockingScope blocking;
    mutex_.lock();
  }
  const Lock lock(mutex_, std::adopt_lock);
  if (holder_ == &client) finish();
}

void WriteBehind::finish() {
  Channel& client = *holder_;
  make_posts(client.posted.fetch_or(kLeaseHasEnded));
  failure_.reset();
  holder_.store(nullptr, std::memory_order_release);
}

bool WriteBehind::make_posts(uint32_t count) {
  if (count > kMaxPosts || count < made_) return false;
  if (count == made_) return true;
  Channel& client = *holder_;
  const UninterruptibleScope for_the_client;
  const Moment now = Moment::now();
  posts_.tally(count - made_);
  const auto is_allowed = [&](const Request& request, uint64_t bytes_before) {
    mutex_.assume_held();
    return covers(lease_, request) &&
           (request.op != Op::kWrite || request.length <= kMaxPostedBytes - bytes_before);
  };
  for (uint32_t next = made_; next < count;) {
    Post post = copy_of(client.posts[next++]);
    if (!is_allowed(post.request, made_bytes_)) return false;
    for (; next < count; ++next) {
      const Post more = copy_of(client.posts[next]);
      if (!continues(post.request, more.request) ||
          !is_allowed(more.request, made_bytes_ + post.request.length)) {
        break;
      }
      post.request.length += more.request.length;
      post.cycles = more.cycles;
    }

    const uint64_t bytes = post.request.op == Op::kWrite ? post.request.length : 0;
    // After a failure each of the rest might wait as long, and would leave a gap.
    if (const Status made = failure_ ? *failure_ : make(post, now); !made.ok()) {
      failure_ = made.error();
      report_loss(bytes, made.error());
    }
    made_bytes_ += bytes;
    made_.store(next, std::memory_order_release);
  }
  return !failure_;
}

void WriteBehind::report_loss(uint64_t bytes, const Error& cause) {
  Channel& client = *holder_;
  client.failed_ino = raw(file_);
  client.failure = cause.code();
  on_loss_(bytes, cause);
  const Lock lock(failures_mutex_);
  failures_.try_emplace(file_, cause);
}

Status WriteBehind::take_failure(Ino file) {
  const Lock lock(failures_mutex_);
  const auto found = failures_.extract(file);
  return found ? found.mapped() : Status();
}

Status WriteBehind::make(const Post& post, Moment now) {
  // A client that lies gains no time outside the lease.
  const uint64_t cycles =
      std::clamp(post.cycles, began_.cycles, std::max(began_.cycles, now.cycles));
  const double share = static_cast<double>(cycles - began_.cycles) /
                       static_cast<double>(now.cycles - began_.cycles + 1);
  const Duration time = began_.since_1970 + std::chrono::duration_cast<Duration>(
                                                (now.since_1970 - began_.since_1970) * share);
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  caller_.called_at = Time{seconds.count(), static_cast<uint32_t>((time - seconds).count())};

  const Request& request = post.request;
  if (request.op == Op::kWrite) {
    const std::string_view bytes(&holder_.load()->posted_data[made_bytes_], request.length);
    TRY(fs_.write(caller_, file_, request.offset, bytes));
  } else {
    TRY(fs_.set_attr(caller_, file_, attr_change_of(request)));
  }
  return {};
}

}  // namespace bigdir::bypass
