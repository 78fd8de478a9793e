#pragma once

#include <map>

#include "engine/backend/s3/bucket_backend.h"

namespace bigdir::test {

// How a store differs from AWS, by its documentation or source.
struct Dialect {
  enum class Conditions : uint8_t { kEtag, kBareEtag, kGeneration, kIgnored };

  Conditions conditions = Conditions::kEtag;
  bool notices_absence = true;  // If not, If-Match passes where there is no object.
  bool demands_checksum = false;
  std::string region;  // Unless it is empty, signatures must be for it.
  // If set, a key takes one write a second by this clock.
  Environment* limits_rate_by = nullptr;
};

// An S3 service with one bucket, behind a network that can do anything. Any thread may call.
class SimBucket : public std::enable_shared_from_this<SimBucket> {
 public:
  // Has the service act on the request.
  using Serve = std::function<s3::HttpReply()>;
  // Stands between one client and the service, with no lock held.
  using Network = std::function<Result<s3::HttpReply>(const s3::HttpRequest&, const Serve&)>;

  explicit SimBucket(Dialect dialect = {}) : dialect_(std::move(dialect)) {}

  // For the volume at s3://sim/volume.
  s3::Connection connect(Network network = nullptr);
  // The same objects, which now change apart from these.
  std::shared_ptr<SimBucket> clone();
  // The service's clock moves only by this.
  void pass(std::chrono::seconds time);

  // Without the prefix.
  std::vector<std::string> names();
  uint64_t stored_bytes();
  void put(const std::string& name, std::string bytes);
  void erase(const std::string& name);
  uint64_t requests(const std::string& method);
  s3::HttpReply serve(const s3::HttpRequest& request);

 private:
  struct Object {
    std::shared_ptr<const std::string> bytes;
    std::string etag;
    int64_t written = 0;
    uint64_t generation = 0;
    Duration written_at{};  // By the clock of the rate limit.
  };

  s3::HttpReply dispatch(const s3::HttpRequest& request) REQUIRES(mutex_);
  s3::Headers headers_of(const Object& object) const;
  std::optional<s3::HttpReply> unmet_condition(const s3::Headers& headers, const Object* old) const;
  s3::HttpReply get(const s3::HttpRequest& request, const std::string& name) REQUIRES(mutex_);
  s3::HttpReply store(const s3::HttpRequest& request, const std::string& name) REQUIRES(mutex_);
  s3::HttpReply list(const std::string& query) REQUIRES(mutex_);

  const Dialect dialect_;
  Mutex mutex_;
  uint64_t generations_ GUARDED_BY(mutex_) = 1000;
  std::map<std::string, Object> objects_ GUARDED_BY(mutex_);
  std::map<std::string, uint64_t> requests_ GUARDED_BY(mutex_);
  int64_t now_ GUARDED_BY(mutex_) = 0;
};

// A reply with S3's XML for that error.
s3::HttpReply complaint(int status, std::string_view code, std::string_view more_xml = "");
inline Error connection_lost() { return {EAGAIN, "connection lost"}; }

inline constexpr BucketOptions kWithoutThreads{.memory_bytes = kMiB, .threads = false};

}  // namespace bigdir::test
