#include "engine/backend/s3/credentials.h"

#include <absl/strings/ascii.h>
#include <absl/time/time.h>
#include <fmt/core.h>
#include <json/reader.h>

#include <algorithm>

namespace bigdir::s3 {

Result<Credentials> checked(Credentials keys) {
  // They go into headers, and a stray character would be reported as a wrong key.
  const auto belongs = [](char c) { return absl::ascii_isgraph(c) && c != '"' && c != '\''; };
  if (!std::ranges::all_of(keys.key_id + keys.token, belongs)) {
    return Error(EINVAL, fmt::format("the access key or token in {} has a quote, space or other "
                                     "stray character in it",
                                     keys.origin));
  }
  if (keys.key_id.empty() != keys.secret.empty()) {
    return Error(EINVAL, fmt::format("the {} key is missing from {}",
                                     keys.secret.empty() ? "secret" : "access", keys.origin));
  }
  return keys;
}

std::optional<Time> parse_expiration(const std::string& text) {
  for (const char* day_and_time :
       {"%Y-%m-%d%ET%H:%M:%E*S", "%Y-%m-%d %H:%M:%E*S", "%E4Y%m%d%ET%H%M%S"}) {
    for (const char* zone : {" %Ez", " UTC", " %Ez UTC", ""}) {
      if (absl::Time time;
          absl::ParseTime(std::string(day_and_time) + zone, text, &time, nullptr)) {
        return Time{absl::ToUnixSeconds(time)};
      }
    }
  }
  return std::nullopt;
}

Result<Credentials> credentials_in_json(const std::string& text, JsonFrom from,
                                        const std::string& origin) {
  Json::Value json;
  bool parsed = false;
  try {
    parsed = Json::Reader().parse(text, json);
  } catch (const Json::Exception&) {
    // It was nested too deeply.
  }
  if (!parsed || !json.isObject()) return Error(EINVAL, "it did not give a JSON object");
  const bool is_process = from == JsonFrom::kProcess;
  if (is_process && json["Version"] != 1) {
    return Error(EINVAL, "it did not give \"Version\": 1");
  }
  const auto field = [&](const char* name) {
    return json[name].isString() ? json[name].asString() : "";
  };
  Credentials keys{field("AccessKeyId"), field("SecretAccessKey"),
                   field(is_process ? "SessionToken" : "Token"), std::nullopt, origin};
  if (keys.key_id.empty()) return Error(EINVAL, "it gave no AccessKeyId");
  if (json["Expiration"].isNull() || json["Expiration"] == "") return checked(keys);
  keys.expires = parse_expiration(field("Expiration"));
  if (!keys.expires) return Error(EINVAL, "its Expiration is not a time like 2030-01-31T12:00:00Z");
  return checked(keys);
}

}  // namespace bigdir::s3
