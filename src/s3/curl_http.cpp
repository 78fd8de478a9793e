#include <absl/strings/ascii.h>
#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "backend/backend.h"
#include "base/mutex.h"
#include "base/text.h"
#include "s3/http.h"

namespace bigdir::s3 {
namespace {

constexpr size_t kMaxIdleConnections = 64;
constexpr long kConnectSeconds = 10;
constexpr long kBufferBytes = 128 * kKiB;

using CurlHandle = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;
using CurlHeaders = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

size_t take_header(char* data, size_t /*one*/, size_t size, HttpReply* reply) {
  const std::string line(data, size);
  if (line.starts_with("HTTP/")) reply->headers.clear();  // Those so far were a proxy's.
  const size_t colon = line.find(':');
  if (colon == std::string::npos) return size;
  reply->headers[absl::AsciiStrToLower(line.substr(0, colon))] =
      std::string(absl::StripAsciiWhitespace(line.substr(colon + 1)));
  return size;
}

size_t take_body(char* data, size_t /*one*/, size_t size, HttpReply* reply) {
  if (reply->body.empty()) {
    const uint64_t announced = parse_number<uint64_t>(reply->header("content-length")).value_or(0);
    reply->body.reserve(std::min(announced, kMaxSegmentBytes));
  }
  if (reply->body.size() + size > kMaxSegmentBytes) return 0;
  reply->body.append(data, size);
  return size;
}

int check_cancelled(std::atomic<bool>* cancelled, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return *cancelled ? 1 : 0;
}

CurlHeaders header_list(const Headers& headers) {
  // These two take away headers that libcurl would add.
  curl_slist* list = curl_slist_append(curl_slist_append(nullptr, "Expect:"), "Content-Type:");
  for (const auto& [name, value] : headers) {
    list = curl_slist_append(list, (name + ": " + value).c_str());
  }
  return {list, curl_slist_free_all};
}

int errno_for(CURLcode code) {
  switch (code) {
    case CURLE_ABORTED_BY_CALLBACK:
      return ECANCELED;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_WRITE_ERROR:
      return EIO;
    default:
      return EAGAIN;
  }
}

class CurlHttp final : public Http {
 public:
  explicit CurlHttp(std::string ca_bundle) : ca_bundle_(std::move(ca_bundle)) {}

  Result<HttpReply> send(const HttpRequest& request) override {
    if (cancelled_) return Error(ECANCELED);
    CurlHandle handle = take_handle();
    Result<HttpReply> reply = perform(handle.get(), request);
    curl_easy_reset(handle.get());
    const Lock lock(mutex_);
    if (reply.ok() && idle_.size() < kMaxIdleConnections) idle_.push_back(std::move(handle));
    return reply;
  }

  void cancel() override { cancelled_ = true; }

 private:
  // Each handle keeps its connection.
  CurlHandle take_handle() {
    const Lock lock(mutex_);
    if (idle_.empty()) idle_.emplace_back(curl_easy_init(), curl_easy_cleanup);
    CurlHandle handle = std::move(idle_.back());
    idle_.pop_back();
    CHECK(handle != nullptr);
    return handle;
  }

  Result<HttpReply> perform(CURL* curl, const HttpRequest& request) {
    HttpReply reply;
    std::array<char, CURL_ERROR_SIZE> reason{};
    const CurlHeaders headers = header_list(request.headers);
    const long stall_seconds =
        std::max<long>(std::chrono::ceil<std::chrono::seconds>(request.stall_limit).count(), 1);

    curl_easy_setopt(curl, CURLOPT_URL, request.url.text().c_str());
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method.c_str());
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "bigdir");
    if (request.method == "PUT") {
      curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE,
                       static_cast<curl_off_t>(request.body.size()));
      curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
    }
    if (!ca_bundle_.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, ca_bundle_.c_str());

    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kBufferBytes);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, std::min(stall_seconds, kConnectSeconds));
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, stall_seconds);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, check_cancelled);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &cancelled_);

    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &reply);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());

    if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) {
      return Error(errno_for(code), reason[0] != 0 ? reason.data() : curl_easy_strerror(code));
    }
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    reply.status = static_cast<int>(status);
    return reply;
  }

  const std::string ca_bundle_;
  std::atomic<bool> cancelled_ = false;
  Mutex mutex_;
  std::vector<CurlHandle> idle_ GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<Http> make_curl_http(std::string ca_bundle) {
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  CHECK(kStarted == CURLE_OK);
  return std::make_unique<CurlHttp>(std::move(ca_bundle));
}

}  // namespace bigdir::s3
