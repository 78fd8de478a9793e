#include "engine/backend/s3/aws_config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/text.h"

namespace bigdir::s3 {
namespace {

// Mounts from fstab have no HOME.
std::string home_of_user() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  ::getpwuid_r(::geteuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_dir : "/";
}

std::string working_directory() {
  std::error_code ignored;
  return std::filesystem::current_path(ignored);
}

// Like botocore, this skips a file that cannot be read, but appends the reason to `unread`.
Result<std::vector<Section>> read_sections(const std::string& path, std::string& unread) {
  const Result<std::string> text = read_text_file(path);
  if (!text.ok()) {
    if (text.code() != ENOENT && text.code() != ENOTDIR) {
      unread += fmt::format(" ({}: {})", path, Error(text.code()).message());
    }
    return std::vector<Section>();
  }
  Result<std::vector<Section>> sections = parse_ini(*text);
  return sections.ok() ? sections : sections.error().within(path);
}

// Whether a heading of the config file is [KIND NAME].
bool is_heading_of(const std::string& heading, const std::string& kind, const std::string& name) {
  const Result<std::vector<std::string>> words = split_words(heading);
  return words.ok() && absl::StrJoin(*words, " ") == kind + " " + name;
}

Result<Addressing> addressing_named(const std::string& name) {
  if (name.empty() || name == "auto") return Addressing::kAuto;
  if (name == "path") return Addressing::kPath;
  if (name == "virtual") return Addressing::kVirtual;
  return Error(EINVAL, fmt::format("addressing_style is '{}', not auto, path or virtual", name));
}

Result<Headers> encryption_headers(std::string kind, const std::string& kms_key) {
  if (kind.empty() && kms_key.empty()) return Headers();
  if (kind.empty()) kind = "aws:kms";
  if (kind != "AES256" && kind != "aws:kms" && kind != "aws:kms:dsse")
    return Error(EINVAL, fmt::format("sse is '{}', not AES256, aws:kms or aws:kms:dsse", kind));
  Headers headers{{"x-amz-server-side-encryption", kind}};
  if (kms_key.empty()) return headers;
  if (kind == "AES256" || !std::ranges::all_of(kms_key, absl::ascii_isgraph))
    return Error(
        EINVAL,
        "sse_kms_key_id must be the ID, ARN or alias of a key, and does not go with AES256");
  headers["x-amz-server-side-encryption-aws-kms-key-id"] = kms_key;
  return headers;
}

}  // namespace

std::string first_given(std::initializer_list<std::string> choices) {
  const auto* given = std::ranges::find_if_not(choices, &std::string::empty);
  return given == choices.end() ? "" : *given;
}

std::string word_in(const Settings& settings, const std::string& key) {
  const auto found = settings.find(key);
  return found == settings.end() ? "" : without_comment(found->second);
}

bool is_true(const std::string& word) { return absl::AsciiStrToLower(word) == "true"; }

AwsConfig::AwsConfig(Variables variables)
    : variables_(std::move(variables)),
      directory_(working_directory()),
      config_path_(file_path("AWS_CONFIG_FILE", "config")),
      credentials_path_(file_path("AWS_SHARED_CREDENTIALS_FILE", "credentials")) {}

AwsConfig AwsConfig::of_this_process() {
  Variables variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    std::pair<std::string, std::string> pair = absl::StrSplit(*entry, absl::MaxSplits('=', 1));
    variables.insert(std::move(pair));
  }
  return AwsConfig(std::move(variables));
}

std::string AwsConfig::variable(const std::string& name) const {
  const auto found = variables_.find(name);
  return found == variables_.end() ? "" : std::string(absl::StripAsciiWhitespace(found->second));
}

std::string AwsConfig::absolute_path(const std::string& path) const {
  return path.empty() ? path : (std::filesystem::path(directory_) / path).string();
}

std::string AwsConfig::file_path(const std::string& variable_name,
                                 const std::string& usual_name) const {
  std::string path = first_given({variable(variable_name), "~/.aws/" + usual_name});
  // A service manager sets variables without a shell to expand these.
  for (const std::string_view home : {"$HOME/", "${HOME}/"}) {
    if (path.starts_with(home)) path.replace(0, home.size(), "~/");
  }
  if (path.starts_with("~/")) {
    path.replace(0, 1, variable("HOME").empty() ? home_of_user() : variable("HOME"));
  }
  return absolute_path(path);
}

Result<Profile> AwsConfig::profile() const {
  return profile(
      first_given({variable("AWS_DEFAULT_PROFILE"), variable("AWS_PROFILE"), "default"}));
}

Result<Profile> AwsConfig::profile(const std::string& name) const {
  std::string unread;
  const std::vector<Section> credentials = TRY(read_sections(credentials_path_, unread));
  const std::vector<Section> config = TRY(read_sections(config_path_, unread));
  Profile profile{.name = name, .origin = fmt::format("profile '{}'{}", name, unread)};
  bool exists = name == "default";
  for (const auto& [heading, settings] : credentials) {
    if (heading != name) continue;
    profile.in_credentials = settings;
    exists = true;
  }
  for (const auto& [heading, settings] : config) {
    if (!is_heading_of(heading, "profile", name) && (heading != name || name != "default"))
      continue;
    profile.in_config = settings;
    exists = true;
  }
  if (!exists) {
    return Error(EINVAL, fmt::format("there is no [{0}] in {1}, and no [profile {0}] in {2}{3}",
                                     name, credentials_path_, config_path_, unread));
  }
  profile.merged = profile.in_credentials;
  profile.merged.insert(profile.in_config.begin(), profile.in_config.end());
  for (const auto& [heading, settings] : config) {
    if (is_heading_of(heading, "services", profile.word("services"))) profile.services = settings;
  }
  return profile;
}

Result<std::string> AwsConfig::endpoint(const Profile& profile, const std::string& service) const {
  if (is_true(first_given({variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"),
                           profile.word("ignore_configured_endpoint_urls")}))) {
    return std::string();
  }
  std::string url = first_given({variable("AWS_ENDPOINT_URL_" + absl::AsciiStrToUpper(service)),
                                 variable("AWS_ENDPOINT_URL")});
  if (!url.empty()) return url;
  if (const std::string name = profile.word("services"); !name.empty() && !profile.services) {
    return Error(EINVAL, fmt::format("there is no [services {}] in {}", name, config_path_));
  }
  // The last is a plug-in's setting. Ignoring it, as botocore does, would send the data to AWS.
  return first_given({word_in(profile.services.value_or(Settings()), service + ".endpoint_url"),
                      profile.word("endpoint_url"), profile.word(service + ".endpoint_url")});
}

Result<Service> AwsConfig::service() const {
  const Profile chosen = TRY(profile());
  const std::string url = TRY(endpoint(chosen, "s3"));
  const Addressing addressing = TRY(addressing_named(chosen.word("s3.addressing_style")));
  const std::string region =
      first_given({variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"), chosen.word("region")});
  return Service{
      .endpoint = url,
      .region = region.empty() || region == "aws-global" ? Service().region : region,
      .addressing = addressing,
      .ca_bundle = absolute_path(first_given(
          {variable("AWS_CA_BUNDLE"), chosen.word("ca_bundle"), variable("REQUESTS_CA_BUNDLE")})),
      .uses_fips = is_true(
          first_given({variable("AWS_USE_FIPS_ENDPOINT"), chosen.word("use_fips_endpoint")})),
      .uses_dualstack = is_true(first_given({chosen.word("s3.use_dualstack_endpoint"),
                                             variable("AWS_USE_DUALSTACK_ENDPOINT"),
                                             chosen.word("use_dualstack_endpoint")})),
      .requester_pays = is_true(own_setting(chosen, "requester_pays")),
      .write_headers = TRY(
          encryption_headers(own_setting(chosen, "sse"), own_setting(chosen, "sse_kms_key_id")))};
}

std::string AwsConfig::own_setting(const Profile& profile, const std::string& key) const {
  return first_given(
      {variable("BIGDIR_S3_" + absl::AsciiStrToUpper(key)), profile.word("s3." + key)});
}

}  // namespace bigdir::s3
