#include "engine/backend/s3/replies.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <pugixml.hpp>

#include "base/text.h"

namespace bigdir::s3 {
namespace {

// The other elements of an error can echo the request, token and all, so they are never shown.
struct ErrorBody {
  std::string code;
  std::string message;
  std::string region;
};

std::optional<ErrorBody> error_body_in(const HttpReply& reply) {
  // No object of a volume begins like XML, though a range of one can.
  const size_t start = reply.body.find_first_not_of(" \t\r\n");
  if (reply.status == 206 || start == std::string::npos || reply.body[start] != '<') return {};
  pugi::xml_document document;
  document.load_buffer(&reply.body[start], reply.body.size() - start);
  const pugi::xml_node error = document.child("Error");
  if (error.empty()) return {};
  ErrorBody error_body{error.child_value("Code"), error.child_value("Message"),
                       error.child_value("Region")};
  // Google explains the error here.
  if (const pugi::xml_node details = error.child("Details")) {
    error_body.message.append(" ").append(details.child_value());
  }
  return error_body;
}

// "HOST answered 403 CODE (MESSAGE)", as one line of bounded length.
std::string describe_reply(int status, const ErrorBody& error_body, const RequestInfo& info) {
  constexpr size_t kLongestBytes = 600;
  std::string said = error_body.code;
  if (!error_body.message.empty()) said += " (" + error_body.message + ")";
  for (const std::string& secret : {info.keys.secret, info.keys.token}) {
    if (secret.size() >= 8) absl::StrReplaceAll({{secret, "..."}}, &said);
  }
  std::ranges::replace_if(said, std::not_fn(absl::ascii_isprint), ' ');
  return fmt::format("{} answered {}{}{}", info.request.url.host, status, said.empty() ? "" : " ",
                     said.substr(0, kLongestBytes));
}

bool is_transient(int status, const std::string& code) {
  if (status == 501) return false;
  // A 409 is a conditional write that met another, and a 499 MinIO's for a connection that broke.
  constexpr std::array kStatuses{307, 408, 409, 429, 499};
  constexpr auto kCodes = std::to_array<std::string_view>(
      {// The body was damaged or delayed in transit.
       "BadDigest", "InvalidDigest", "XAmzContentSHA256Mismatch", "IncompleteBody",
       "RequestTimeout", "ClientDisconnect",
       // The machine may have slept after signing.
       "RequestTimeTooSkewed", "ExpiredRequest", "RequestExpired",
       // Throttling, of the store or of its keys' service.
       "SlowDown", "ThrottlingException", "KMS.ThrottlingException"});
  return status < 300 || status >= 500 || std::ranges::count(kStatuses, status) > 0 ||
         std::ranges::count(kCodes, code) > 0;
}

// What a refusal says about our settings, if anything.
std::optional<Error> refusal_of_keys(int status, const std::string& code, const RequestInfo& info) {
  const std::string& origin = info.keys.origin;
  const auto refusal = [](std::string why) { return Error(EACCES, std::move(why)); };
  if (code == "ExpiredToken" || code == "TokenRefreshRequired") {
    return Error(EKEYEXPIRED, fmt::format("the token from {} has expired", origin));
  }
  if (code == "InvalidToken") return refusal(fmt::format("the token from {} is wrong", origin));
  if (code == "InvalidAccessKeyId") {
    return refusal(fmt::format("the service does not know the access key from {}", origin));
  }
  if (code == "SignatureDoesNotMatch") {
    return refusal(fmt::format("the secret key from {} is wrong", origin));
  }
  // Any other code names a cause of its own, such as a quota or an archived object.
  const bool is_denial =
      status == 401 || (status == 403 && (code.empty() || code == "AccessDenied"));
  if (!is_denial) return {};
  if (info.keys.key_id.empty()) {
    return refusal(
        fmt::format("access denied, and there is no key in the environment "
                    "(AWS_ACCESS_KEY_ID) or in {}",
                    origin));
  }
  return refusal(fmt::format("access denied: the key from {} may not {} {}", origin,
                             info.request.method, info.request.url.path));
}

std::optional<absl::Time> time_in(const HttpReply& reply, std::string_view header) {
  // From the day of the month on, since the name of the day adds nothing.
  const std::string text = reply.header(header);
  absl::Time time;
  if (!absl::ParseTime("%d %b %Y %H:%M:%S GMT", text.substr(text.find(',') + 1), &time, nullptr)) {
    return {};
  }
  return time;
}

}  // namespace

Status outcome_of(const HttpReply& reply, const RequestInfo& info) {
  const std::optional<ErrorBody> found = error_body_in(reply);
  const int status = reply.status;
  if (status / 100 == 2 && !found) return {};

  const ErrorBody error_body = found.value_or(ErrorBody{});
  const std::string& host = info.request.url.host;
  if (error_body.code == "NoSuchBucket") {
    return Error(ENXIO, fmt::format("there is no bucket named '{}' at {}", info.bucket, host));
  }
  const std::string text = describe_reply(status, error_body, info);
  if (const std::string region = region_in(reply); !region.empty() && region != info.region) {
    return Error(ENXIO, fmt::format("bucket '{}' is in region {}, not {}: {}", info.bucket, region,
                                    info.region, text));
  }
  if (const std::optional<Error> refusal = refusal_of_keys(status, error_body.code, info)) {
    return Error(refusal->code(), refusal->message() + ": " + text);
  }
  // A gateway whose store is down may say 404 too, which proves nothing about the object.
  if (status == 404) return Error(error_body.code == "NoSuchKey" ? ENOENT : EAGAIN, text);
  if (status == 412 || error_body.code == "PreconditionFailed") return Error(EEXIST, text);
  if (status == 416) return Error(ERANGE, text);
  if (status == 501) return Error(ENOTSUP, text);
  return Error(is_transient(status, error_body.code) ? EAGAIN : EIO, text);
}

std::string region_in(const HttpReply& reply) {
  if (reply.status != 301 && reply.status != 307 && reply.status != 400) return "";
  const std::string region = error_body_in(reply).value_or(ErrorBody{}).region;
  return region.empty() ? reply.header("x-amz-bucket-region") : region;
}

Version version_in(const HttpReply& reply) {
  return {reply.header("etag"), reply.header("x-goog-generation")};
}

bool is_from_google(const HttpReply& reply) {
  return reply.headers.contains("x-guploader-uploadid") ||
         reply.headers.contains("x-goog-generation");
}

std::optional<Time> date_of(const HttpReply& reply) {
  const std::optional<absl::Time> date = time_in(reply, "date");
  return date ? std::optional(Time{absl::ToUnixSeconds(*date)}) : std::nullopt;
}

Result<Object> object_in(HttpReply reply, std::optional<ByteRange> range) {
  // Such as a captive portal's page.
  if (reply.status != 206 &&
      (reply.header("etag").empty() || reply.header("content-type").starts_with("text/html"))) {
    return Error(EAGAIN, "the reply is not an object of the store's");
  }
  Object object{.size = reply.body.size(), .version = version_in(reply)};
  object.bytes = std::move(reply.body);
  const std::optional<absl::Time> now = time_in(reply, "date");
  const std::optional<absl::Time> written = time_in(reply, "last-modified");
  if (now && written) object.age = absl::ToChronoNanoseconds(*now - *written);
  if (!range) return object;

  if (reply.status != 206) {  // A service may ignore the range.
    object.bytes = object.bytes.substr(std::min(range->offset, object.size), range->length);
    return object;
  }
  const std::string sent = reply.header("content-range");
  object.size = parse_number<uint64_t>(sent.substr(sent.find('/') + 1)).value_or(0);
  if (!sent.starts_with(fmt::format("bytes {}-", range->offset)) || object.size <= range->offset ||
      object.bytes.size() != std::min(range->length, object.size - range->offset)) {
    return Error(EAGAIN, "the service sent another range than was asked for");
  }
  return object;
}

Result<ListPage> list_page_in(const HttpReply& reply) {
  const Error malformed(EAGAIN, "the service sent a malformed listing");
  pugi::xml_document document;
  if (!document.load_buffer(reply.body.data(), reply.body.size())) return malformed;
  const pugi::xml_node result = document.child("ListBucketResult");
  if (result.empty()) return malformed;
  ListPage page;
  for (const pugi::xml_node object : result.children("Contents")) {
    page.keys.emplace_back(object.child_value("Key"));
  }
  if (!result.child("IsTruncated").text().as_bool()) return page;
  page.next_token = result.child_value("NextContinuationToken");
  if (page.next_token.empty()) return malformed;
  return page;
}

}  // namespace bigdir::s3
