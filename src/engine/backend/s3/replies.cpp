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
struct Complaint {
  std::string code;
  std::string message;
  std::string region;
};

std::optional<Complaint> complaint_in(const HttpReply& reply) {
  // No object of a volume begins like XML, though a range of one can.
  const size_t start = reply.body.find_first_not_of(" \t\r\n");
  if (reply.status == 206 || start == std::string::npos || reply.body[start] != '<') return {};
  pugi::xml_document document;
  document.load_buffer(&reply.body[start], reply.body.size() - start);
  const pugi::xml_node error = document.child("Error");
  if (error.empty()) return {};
  Complaint complaint{error.child_value("Code"), error.child_value("Message"),
                      error.child_value("Region")};
  // Where Google gives the particulars.
  if (const pugi::xml_node details = error.child("Details")) {
    complaint.message.append(" ").append(details.child_value());
  }
  return complaint;
}

// "HOST answered 403 CODE (MESSAGE)", as one line of bounded length.
std::string quotation(int status, const Complaint& complaint, const Asker& asker) {
  constexpr size_t kLongestBytes = 600;
  std::string said = complaint.code;
  if (!complaint.message.empty()) said += " (" + complaint.message + ")";
  for (const std::string& secret : {asker.keys.secret, asker.keys.token}) {
    if (secret.size() >= 8) absl::StrReplaceAll({{secret, "..."}}, &said);
  }
  std::ranges::replace_if(said, std::not_fn(absl::ascii_isprint), ' ');
  return fmt::format("{} answered {}{}{}", asker.request.url.host, status, said.empty() ? "" : " ",
                     said.substr(0, kLongestBytes));
}

bool is_transient(int status, const std::string& code) {
  if (status == 501) return false;
  // A 409 is a conditional write that met another, and a 499 MinIO's for a connection that broke.
  constexpr std::array kStatuses{307, 408, 409, 429, 499};
  constexpr auto kCodes = std::to_array<std::string_view>(
      {// The body was hurt or held up on the way.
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
std::optional<Error> refusal_of_keys(int status, const std::string& code, const Asker& asker) {
  const std::string& origin = asker.keys.origin;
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
  if (asker.keys.key_id.empty()) {
    return refusal(
        fmt::format("access denied, and there is no key in the environment "
                    "(AWS_ACCESS_KEY_ID) or in {}",
                    origin));
  }
  return refusal(fmt::format("access denied: the key from {} may not {} {}", origin,
                             asker.request.method, asker.request.url.path));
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

Status outcome_of(const HttpReply& reply, const Asker& asker) {
  const std::optional<Complaint> found = complaint_in(reply);
  const int status = reply.status;
  if (status / 100 == 2 && !found) return {};

  const Complaint complaint = found.value_or(Complaint{});
  const std::string& host = asker.request.url.host;
  if (complaint.code == "NoSuchBucket") {
    return Error(ENXIO, fmt::format("there is no bucket named '{}' at {}", asker.bucket, host));
  }
  const std::string text = quotation(status, complaint, asker);
  if (const std::string region = region_in(reply); !region.empty() && region != asker.region) {
    return Error(ENXIO, fmt::format("bucket '{}' is in region {}, not {}: {}", asker.bucket, region,
                                    asker.region, text));
  }
  if (const std::optional<Error> refusal = refusal_of_keys(status, complaint.code, asker)) {
    return Error(refusal->code(), refusal->message() + ": " + text);
  }
  // A gateway whose store is down may say 404 too, which proves nothing about the object.
  if (status == 404) return Error(complaint.code == "NoSuchKey" ? ENOENT : EAGAIN, text);
  if (status == 412 || complaint.code == "PreconditionFailed") return Error(EEXIST, text);
  if (status == 416) return Error(ERANGE, text);
  if (status == 501) return Error(ENOTSUP, text);
  return Error(is_transient(status, complaint.code) ? EAGAIN : EIO, text);
}

std::string region_in(const HttpReply& reply) {
  if (reply.status != 301 && reply.status != 307 && reply.status != 400) return "";
  const std::string region = complaint_in(reply).value_or(Complaint{}).region;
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
  // Such as the page of a network that wants a login.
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
