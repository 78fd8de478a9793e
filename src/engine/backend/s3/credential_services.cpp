#include "engine/backend/s3/credential_services.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <pugixml.hpp>

#include "engine/backend/backend.h"
#include "engine/backend/s3/address.h"
#include "engine/backend/s3/replies.h"
#include "engine/backend/s3/signature.h"

namespace bigdir::s3 {
namespace {

constexpr Duration kStsTimeout = std::chrono::seconds(10);
constexpr Duration kAgentTimeout = std::chrono::seconds(2);
constexpr int kServiceTries = 3;

// Unlike a bucket's endpoint, its path is kept as it is.
Result<Url> parse_service_url(const std::string& text) {
  const size_t path = std::min(text.find('/', text.find("//") + 2), text.size());
  Url url = TRY(parse_endpoint(text.substr(0, path)));
  url.path = path == text.size() ? "/" : text.substr(path);
  if (!std::ranges::all_of(url.path, absl::ascii_isgraph))
    return Error(EINVAL, "its URL has a stray character");
  return url;
}

// Without TLS, a token may go only to this machine, or to the addresses that ECS and EKS keep on
// it.
bool is_safe_for_container(const Url& url) {
  const std::string host =
      url.host.ends_with(']') ? url.host : url.host.substr(0, url.host.rfind(':'));
  constexpr std::string_view kAgents[] = {"localhost", "[::1]", "169.254.170.2", "169.254.170.23",
                                          "[fd00:ec2::23]"};
  return url.scheme == "https" || std::ranges::count(kAgents, host) > 0 ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

// STS's errors are in an ErrorResponse. What an agent says is not shown, since it may be anything.
Status outcome_of_service(const HttpReply& reply, const std::string& host) {
  if (reply.status == 200) return {};
  pugi::xml_document document;
  document.load_buffer(reply.body.data(), reply.body.size());
  const pugi::xml_node error = document.child("ErrorResponse").child("Error");
  const std::string code = error.child_value("Code");
  const bool may_pass = reply.status >= 500 || reply.status == 429 || code == "Throttling" ||
                        code == "IDPCommunicationError";
  return Error(
      may_pass ? EAGAIN : EACCES,
      fmt::format("{} answered {}{}", host, reply.status,
                  code.empty() ? "" : fmt::format(" {} ({})", code, error.child_value("Message"))));
}

Result<Credentials> credentials_in_xml(const std::string& text, const std::string& origin) {
  pugi::xml_document document;
  const bool is_whole = document.load_buffer(text.data(), text.size());
  const pugi::xml_node found = document.find_node(
      [](pugi::xml_node node) { return std::string_view(node.name()) == "Credentials"; });
  Credentials keys{found.child_value("AccessKeyId"), found.child_value("SecretAccessKey"),
                   found.child_value("SessionToken"),
                   parse_expiration(found.child_value("Expiration")), origin};
  if (!is_whole || keys.key_id.empty() || !keys.expires)
    return Error(EAGAIN, "the reply holds no credentials");
  return checked(keys);
}

Error without_secrets(const Error& error, const Credentials& keys) {
  constexpr size_t kLongestMessage = 600;
  if (error.code() != EAGAIN && error.code() != EACCES) return error;
  std::string said = error.message();
  for (const std::string& secret : {keys.secret, keys.token}) {
    if (!secret.empty()) absl::StrReplaceAll({{secret, "..."}}, &said);
  }
  std::ranges::replace_if(said, std::not_fn(absl::ascii_isprint), ' ');
  return {error.code(), said.substr(0, kLongestMessage)};
}

}  // namespace

Result<HttpReply> CredentialServices::send(HttpRequest request, Duration limit) {
  request.connect_limit = request.stall_limit = limit;
  for (int tries = 1;; ++tries) {
    Result<HttpReply> reply = http_.send(request);
    if (reply.code() == ETIME) reply = Error(EAGAIN, reply.error().message());
    const int code = reply.ok() ? outcome_of_service(*reply, "").code() : reply.code();
    if (code != EAGAIN || tries == kServiceTries)
      return reply.ok() ? reply : reply.error().within(request.url.host);
    // The jobs of a cluster start together, and must not come back together.
    TRY(pause_for(environment_, std::chrono::milliseconds(environment_.random() % (250 << tries))));
  }
}

Result<Credentials> CredentialServices::ask_sts(const Role& role, std::string form,
                                                const Credentials& caller) {
  const std::string session = role.session_name.empty()
                                  ? fmt::format("bigdir-{}", environment_.now().seconds)
                                  : role.session_name;
  for (const auto& [name, value] : {std::pair("RoleArn", role.arn),
                                    {"RoleSessionName", session},
                                    {"DurationSeconds", role.duration_seconds},
                                    {"Version", "2011-06-15"}}) {
    if (!value.empty()) form += fmt::format("&{}={}", name, encode_parameter(value));
  }
  const std::string origin = "role " + role.arn;
  const auto ask = [&]() -> Result<Credentials> {
    const HttpRequest request{"POST",
                              TRY(parse_service_url(role.endpoint)),
                              {{"content-type", "application/x-www-form-urlencoded"}},
                              form};
    const auto send_at = [&](Time time) {
      HttpRequest dated = request;
      if (!caller.key_id.empty()) sign(dated, sha256(form), caller, role.region, time, "sts");
      return send(dated, kStsTimeout);
    };
    const Time now = environment_.now();
    HttpReply reply = TRY(send_at(now));
    const std::optional<Time> date = date_of(reply);
    if (reply.status != 200 && date && std::abs(date->seconds - now.seconds) > kHarmlessSkewSeconds)
      reply = TRY(send_at(*date));
    TRY(outcome_of_service(reply, request.url.host));
    return credentials_in_xml(reply.body, origin);
  };
  Result<Credentials> keys = ask();
  return keys.ok() ? keys : without_secrets(keys.error(), caller).within("cannot assume " + origin);
}

Result<Credentials> CredentialServices::assume_role(const Role& role, const Credentials& caller) {
  const std::string external =
      role.external_id.empty() ? "" : "&ExternalId=" + encode_parameter(role.external_id);
  return ask_sts(role, "Action=AssumeRole" + external, caller);
}

Result<Credentials> CredentialServices::assume_role_with_web_identity(const Role& role,
                                                                      const std::string& token) {
  return ask_sts(role,
                 "Action=AssumeRoleWithWebIdentity&WebIdentityToken=" + encode_parameter(token),
                 {.token = token});
}

Result<std::string> CredentialServices::ask_agent(std::string method, const std::string& url,
                                                  Headers headers) {
  for (const auto& [name, value] : headers) {
    if (!std::ranges::all_of(value, absl::ascii_isprint))
      return Error(EINVAL, "the token has a line break or another stray character in it");
  }
  HttpRequest request{std::move(method), TRY(parse_service_url(url)), std::move(headers)};
  request.avoids_proxy = true;
  const HttpReply reply = TRY(send(request, kAgentTimeout));
  TRY(outcome_of_service(reply, request.url.host));
  return reply.body;
}

Result<Credentials> CredentialServices::of_container(const std::string& url,
                                                     const std::string& authorization) {
  const std::string origin = "the container's role";
  const auto ask = [&]() -> Result<Credentials> {
    if (!is_safe_for_container(TRY(parse_service_url(url))))
      return Error(EINVAL,
                   "its URL must be https, or lead to loopback or to the agent of ECS or EKS");
    Headers headers;
    if (!authorization.empty()) headers["authorization"] = authorization;
    return credentials_in_json(TRY(ask_agent("GET", url, headers)), JsonFrom::kService, origin);
  };
  Result<Credentials> keys = ask();
  return keys.ok() ? keys : keys.error().within(origin);
}

Result<Credentials> CredentialServices::of_instance(const std::string& endpoint) {
  const std::string origin = "the instance's role";
  const std::string root = endpoint + (endpoint.ends_with('/') ? "" : "/") + "latest/";
  const auto ask = [&]() -> Result<Credentials> {
    const Headers session{{"x-aws-ec2-metadata-token",
                           TRY(ask_agent("PUT", root + "api/token",
                                         {{"x-aws-ec2-metadata-token-ttl-seconds", "300"}}))}};
    const std::string roles = root + "meta-data/iam/security-credentials/";
    const std::string name(absl::StripAsciiWhitespace(TRY(ask_agent("GET", roles, session))));
    return credentials_in_json(TRY(ask_agent("GET", roles + name, session)), JsonFrom::kService,
                               origin);
  };
  Result<Credentials> keys = ask();
  return keys.ok() ? keys : keys.error().within(origin);
}

}  // namespace bigdir::s3
