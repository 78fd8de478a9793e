#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "base/result.h"

namespace bigdir::s3 {

// For each of prefetching, uploading and deleting.
inline constexpr size_t kRequestsAtOnce = 16;

// Names are in lower case.
using Headers = std::map<std::string, std::string, std::less<>>;

// The path and the query are percent-encoded already.
struct Url {
  std::string scheme;
  std::string host;  // With the port, if there is one.
  std::string path;
  std::string query;

  std::string text() const {
    return scheme + "://" + host + path + (query.empty() ? "" : "?") + query;
  }
};

struct HttpRequest {
  std::string method;
  Url url;
  Headers headers;
  std::string_view body;
  Duration connect_limit{};
  // How long it may then go without any progress.
  Duration stall_limit{};
  bool avoids_proxy = false;
};

struct HttpReply {
  int status = 0;
  Headers headers;
  std::string body;

  // Empty if there is none.
  std::string header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

// The network, or a simulated one that can fail. Any thread may call.
class Http {
 public:
  virtual ~Http() = default;

  // One try, which heeds `check_interrupt`. ETIME if it stalled, and EAGAIN for another transient
  // failure. The request may have taken effect all the same.
  virtual Result<HttpReply> send(const HttpRequest& request) = 0;
};

// Keeps connections open, verifies TLS, and follows no redirection. An empty `ca_bundle` stands for
// the system's.
std::unique_ptr<Http> make_curl_http(std::string ca_bundle);

}  // namespace bigdir::s3
