#include <absl/strings/ascii.h>
#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/interrupt.h"
#include "base/mutex.h"
#include "base/no_fork.h"
#include "base/text.h"
#include "engine/backend/backend.h"
#include "engine/backend/s3/certificates.h"
#include "engine/backend/s3/http.h"

namespace bigdir::s3 {
namespace {

// For the three thread pools, and as many again as one of them for callers.
constexpr size_t kMaxIdleConnections = 4 * kRequestsAtOnce;
constexpr long kBufferBytes = 128 * kKiB;

// For the calls that may be inside OpenSSL. None of them waits for the network.
template <auto kCall, class... Argument>
auto without_fork(Argument... arguments) {
  const NoForkScope no_fork;
  return kCall(arguments...);
}

// The multi handle keeps the connection, and lets a transfer be watched while it waits.
struct CurlHandle {
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi{
      curl_multi_init(), without_fork<curl_multi_cleanup, CURLM*>};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy{curl_easy_init(),
                                                           without_fork<curl_easy_cleanup, CURL*>};
};
using CurlHeaders = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

size_t take_header(char* data, size_t /*one*/, size_t size, HttpReply* reply) {
  const std::string line(data, size);
  if (line.starts_with("HTTP/")) reply->headers.clear();  // The earlier ones were a proxy's.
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

// Bytes sent and received so far.
curl_off_t progress_of(CURL* curl) {
  curl_off_t sent = 0;
  curl_off_t received = 0;
  curl_easy_getinfo(curl, CURLINFO_SIZE_UPLOAD_T, &sent);
  curl_easy_getinfo(curl, CURLINFO_SIZE_DOWNLOAD_T, &received);
  return sent + received;
}

Result<CURLcode> await_transfer(const CurlHandle& handle, Duration stall_limit) {
  const auto now = [] { return std::chrono::steady_clock::now(); };
  auto moved_at = now();
  auto polled_at = moved_at;
  for (curl_off_t progress = 0;;) {
    int count = 0;
    const CURLMcode code = without_fork<curl_multi_perform>(handle.multi.get(), &count);
    if (code != CURLM_OK) return Error(EAGAIN, curl_multi_strerror(code));
    if (const CURLMsg* done = curl_multi_info_read(handle.multi.get(), &count)) {
      return done->data.result;
    }
    if (now() - polled_at >= kInterruptPollGap / 2) {
      polled_at = now();
      TRY(check_interrupt());
      const curl_off_t before = std::exchange(progress, progress_of(handle.easy.get()));
      if (progress != before) moved_at = polled_at;
      if (polled_at - moved_at > stall_limit) {
        return Error(ETIME,
                     fmt::format("no answer in {} s",
                                 std::chrono::round<std::chrono::seconds>(stall_limit).count()));
      }
    }
    curl_multi_poll(handle.multi.get(), nullptr, 0, kInterruptPollGap.count() / 2, nullptr);
  }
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
    CurlHandle handle = take_handle();
    Result<HttpReply> reply = perform(handle, request);
    curl_easy_reset(handle.easy.get());
    const Lock lock(mutex_);
    if (reply.ok() && idle_.size() < kMaxIdleConnections) idle_.push_back(std::move(handle));
    return reply;
  }

 private:
  CurlHandle take_handle() {
    const Lock lock(mutex_);
    if (idle_.empty()) idle_.emplace_back();
    CurlHandle handle = std::move(idle_.back());
    idle_.pop_back();
    CHECK(handle.multi != nullptr && handle.easy != nullptr);
    return handle;
  }

  Result<HttpReply> perform(const CurlHandle& handle, const HttpRequest& request) {
    CURL* const curl = handle.easy.get();
    HttpReply reply;
    std::array<char, CURL_ERROR_SIZE> reason{};
    const CurlHeaders headers = header_list(request.headers);

    curl_easy_setopt(curl, CURLOPT_URL, request.url.text().c_str());
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method.c_str());
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "bigdir");
    if (request.avoids_proxy) curl_easy_setopt(curl, CURLOPT_PROXY, "");
    if (request.method == "PUT" || request.method == "POST") {
      curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE,
                       static_cast<curl_off_t>(request.body.size()));
      curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
    }
    if (!ca_bundle_.empty()) {  // It replaces the system's certificates.
      curl_easy_setopt(curl, CURLOPT_CAINFO, ca_bundle_.c_str());
      curl_easy_setopt(curl, CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    }

    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kBufferBytes);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS,
                     static_cast<long>(request.connect_limit / std::chrono::milliseconds(1)));
#if LIBCURL_VERSION_NUM >= 0x075700
    // Otherwise an abandoned transfer would still wait for its name to be resolved.
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
#endif

    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &reply);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());

    curl_multi_add_handle(handle.multi.get(), curl);
    const Result<CURLcode> ended = await_transfer(handle, request.stall_limit);
    without_fork<curl_multi_remove_handle>(handle.multi.get(), curl);
    if (const CURLcode code = TRY(ended); code != CURLE_OK) {
      return Error(errno_for(code), reason[0] != 0 ? reason.data() : curl_easy_strerror(code));
    }
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    reply.status = static_cast<int>(status);
    return reply;
  }

  const std::string ca_bundle_;
  Mutex mutex_;
  std::vector<CurlHandle> idle_ GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<Http> make_curl_http(std::string ca_bundle) {
  const NoForkScope no_fork;
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  CHECK(kStarted == CURLE_OK);
  if (ca_bundle.empty()) ca_bundle = find_system_certificates();
  return std::make_unique<CurlHttp>(std::move(ca_bundle));
}

}  // namespace bigdir::s3
