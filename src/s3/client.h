#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>

#include "base/stats.h"
#include "s3/keyring.h"
#include "s3/replies.h"

namespace bigdir::s3 {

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
// Each call tries again, with jittered back-off, until its `patience` runs out, and then gives
// ETIMEDOUT. See `outcome_of` for the other errors.
class Client {
 public:
  static Result<std::unique_ptr<Client>> make(Connection connection, Environment& environment);

  Result<Object> get(const std::string& name, std::optional<ByteRange> range, Duration patience);
  // Replaces the version with this ETag or, if that is empty, nothing; returns the new ETag. EEXIST
  // if something else is there, which may be these very bytes, from a try whose reply was lost.
  Result<std::string> put(const std::string& name, std::string_view bytes, const std::string& etag,
                          Duration patience);
  // Succeeds if it is not there.
  Status remove(const std::string& name, Duration patience);
  // The names that begin with `start`.
  Result<std::vector<std::string>> list(const std::string& start, Duration patience);

  // Makes every call end soon, with ECANCELED.
  void cancel() { connection_.http->cancel(); }
  void report(Stats& stats) const;

 private:
  // Takes a successful reply, or gives EAGAIN.
  using Reader = absl::FunctionRef<Status(HttpReply&)>;

  Client(Connection connection, Url bucket, Environment& environment);
  HttpRequest request_for(std::string method, const std::string& name) const;
  Status exchange(const HttpRequest& request, std::atomic<uint64_t>& count, Duration patience,
                  Reader read);
  Status try_once(HttpRequest request, const std::string& body_hash, const Credentials& keys,
                  Reader read);

  const Connection connection_;
  const Url bucket_;
  Environment& environment_;
  Keyring keyring_;
  std::atomic<bool> has_worked_ = false;

  std::atomic<uint64_t> gets_ = 0;
  std::atomic<uint64_t> puts_ = 0;
  std::atomic<uint64_t> deletes_ = 0;
  std::atomic<uint64_t> lists_ = 0;
  std::atomic<uint64_t> retries_ = 0;
  std::atomic<uint64_t> received_bytes_ = 0;
  std::atomic<uint64_t> sent_bytes_ = 0;
};

}  // namespace bigdir::s3
