#pragma once

#include <optional>
#include <vector>

#include "engine/backend/s3/credentials.h"
#include "engine/backend/s3/http.h"

// What the service's replies mean.

namespace bigdir::s3 {

// What was requested, and with which settings, so that an error can name the setting that is wrong.
struct RequestInfo {
  const HttpRequest& request;
  const std::string& bucket;
  const std::string& region;
  const Credentials& keys;
};

// Success, or the error that the reply stands for, even inside a 200:
//
//   EAGAIN        worth another try          ENOENT   no such object
//   EEXIST        a condition did not hold   ENXIO    no such bucket, here or in this region
//   EKEYEXPIRED   the credentials are old    ERANGE   the range starts beyond the object's end
//   EACCES        any other refusal of them  ENOTSUP  the service lacks a feature
//
// It carries the service's own code and message.
Status outcome_of(const HttpReply& reply, const RequestInfo& info);

// The service's clock, if the reply tells it.
std::optional<Time> date_of(const HttpReply& reply);

// The region that a refusal says the bucket is in, or nothing.
std::string region_in(const HttpReply& reply);

// Names one state of an object in a condition. Empty for its absence.
struct Version {
  std::string etag;
  std::string generation;  // Google's, which takes no ETag in the condition of a write.

  bool empty() const { return etag.empty(); }
  friend bool operator==(const Version&, const Version&) = default;
};

Version version_in(const HttpReply& reply);
// Whether it comes from Google Cloud Storage.
bool is_from_google(const HttpReply& reply);

// The result of a GET.
struct Object {
  std::string bytes;
  uint64_t size = 0;  // Of the whole object.
  Version version;
  // Since it was written, by the service's own clock, in whole seconds.
  std::optional<Duration> age;
};

struct ByteRange {
  uint64_t offset = 0;
  uint64_t length = 0;
};

// EAGAIN unless the reply holds all that the object has of `range`.
Result<Object> object_in(HttpReply reply, std::optional<ByteRange> range);

struct ListPage {
  std::vector<std::string> keys;
  std::string next_token;  // Empty on the last page.
};

// EAGAIN for XML that is cut short or malformed, which even a 200 may have.
Result<ListPage> list_page_in(const HttpReply& reply);

}  // namespace bigdir::s3
