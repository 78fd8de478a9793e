#pragma once

#include <algorithm>
#include <atomic>
#include <functional>

#include "base/stats.h"
#include "engine/backend/s3/address.h"
#include "engine/backend/s3/credential_cache.h"
#include "engine/backend/s3/replies.h"

namespace bigdir::s3 {

// For optional requests, and for an endpoint that has never answered.
inline constexpr Duration kShortTimeout = std::chrono::seconds(5);

// All that it takes to reach one volume's objects.
struct Connection {
  Address address;
  Service service;
  CredentialSource credentials;
  std::unique_ptr<Http> http;
};

// By the settings of this process. It sends nothing yet.
Result<Connection> connect(std::string_view address);

// The objects below a prefix. Any thread may call.
//
// Each call tries again, with jittered back-off, until its deadline, and then fails with kTimedOut.
// A transfer that makes progress is never cut short, and one that stalls has up to `timeout`. All
// waits heed `check_interrupt`. See `outcome_of` for the other errors.
class Client {
 public:
  static Result<std::unique_ptr<Client>> make(Connection connection, Duration timeout,
                                              Environment& environment);

  // Deadlines from now: after `timeout`, and after kShortTimeout if that is less.
  Deadline full_deadline() const { return {environment_, timeout_}; }
  Deadline short_deadline() const { return {environment_, std::min(timeout_, kShortTimeout)}; }

  Result<Object> get(const std::string& name, std::optional<ByteRange> range,
                     const Deadline& deadline);
  // One try. The object may not exist, so a refusal does not make it reload the credentials.
  Result<Object> prefetch(const std::string& name, ByteRange range);
  // Replaces exactly that version, and returns the new one. EEXIST if something else is there,
  // which may be these very bytes, from a try whose reply was lost. An object that is replaced
  // repeatedly has a `limiter`, and caches are told not to keep it.
  Result<Version> put(const std::string& name, std::string_view bytes, const Version& replaced,
                      const Deadline& deadline, RateLimiter* limiter = nullptr);
  // Has the service copy an object of any bucket, which is named as by `path_of`.
  Status copy(const std::string& from_path, const std::string& name);
  std::string path_of(const std::string& name) const {
    return connection_.address.bucket + "/" + connection_.address.prefix + name;
  }
  // Whether conditions give an ETag as it came, which is the default, or without its quotes.
  void quote_etags(bool quotes) { quotes_etags_ = quotes; }
  // Succeeds if it is not there.
  Status remove(const std::string& name, const Deadline& deadline);
  // The names that begin with `start`.
  Result<std::vector<std::string>> list(const std::string& start);

  // Whether the last try ended in a transient failure.
  bool is_in_outage() const { return is_in_outage_; }
  void report(Stats& stats) const;

 private:
  // One request, through all of its tries.
  struct Call {
    HttpRequest request;
    std::atomic<uint64_t>& count;
    // Takes a successful reply, or gives EAGAIN.
    std::function<Status(HttpReply&)> read;
    RateLimiter* limiter = nullptr;

    std::string body_hash;
    int stalls = 0;
    bool tried_other_keys = false;
    bool tried_other_region = false;
    Duration retry_after{};  // What the last reply asked for.
  };

  // Where requests go, and for which they are signed.
  struct Region {
    std::string name;
    std::string host;
  };

  Client(Connection connection, Url bucket, Duration timeout, Environment& environment);
  HttpRequest request_for(std::string method, const std::string& name,
                          std::optional<ByteRange> range = {}) const;
  Headers condition_for(const Version& replaced) const;
  Time service_time() const;
  Region region();
  // Switches region if the refusal names another, and returns whether it did.
  bool follow_to_region(const HttpReply& refusal, const Region& asked);
  Status send_with_retries(Call call, const Deadline& deadline);
  // These give EAGAIN if another try might do better.
  Status try_with_current_keys(Call& call, const Deadline& deadline);
  Status try_once(Call& call, const Credentials& keys, const Deadline& deadline);
  Result<HttpReply> send(Call& call, const Credentials& keys, const Region& region,
                         const Deadline& deadline);
  // Adopts the service's clock if it is far from `signed_at`, and returns whether it did.
  bool correct_clock(const HttpReply& refusal, Time signed_at);

  const Connection connection_;
  const Url bucket_;
  const Duration timeout_;
  Environment& environment_;
  CredentialCache credentials_;
  Mutex mutex_;
  Region region_ GUARDED_BY(mutex_);
  std::atomic<bool> is_google_ = false;
  std::atomic<bool> quotes_etags_ = true;
  std::atomic<bool> was_reached_ = false;
  std::atomic<bool> has_worked_ = false;
  std::atomic<bool> is_in_outage_ = false;
  std::atomic<int64_t> skew_seconds_ = 0;  // The service's clock, less ours.

  std::atomic<uint64_t> gets_ = 0;
  std::atomic<uint64_t> puts_ = 0;
  std::atomic<uint64_t> deletes_ = 0;
  std::atomic<uint64_t> lists_ = 0;
  std::atomic<uint64_t> retries_ = 0;
  std::atomic<uint64_t> received_bytes_ = 0;
  std::atomic<uint64_t> sent_bytes_ = 0;
};

inline constexpr char kProbeName[] = "bigdir.probe";

struct ConditionSupport {
  // Some stores, such as older releases of MinIO, let If-Match pass where there is no object.
  bool notices_absence = true;
};

// Tries the store's conditional writes on objects of its own, where it does no harm if they are
// ignored, and leaves the client using a form that works. ENOTSUP if none keeps two writers apart.
Result<ConditionSupport> probe_conditions(Client& client, Environment& environment);

}  // namespace bigdir::s3
