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

std::string first_given(std::initializer_list<std::string> choices) {
  const auto* given = std::ranges::find_if_not(choices, &std::string::empty);
  return given == choices.end() ? "" : *given;
}

// Mounts from fstab have no HOME.
std::string home_of_user() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  ::getpwuid_r(::geteuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_dir : "/";
}

std::string absolute_path(const std::string& path) {
  std::error_code ignored;
  return path.empty() ? path : std::filesystem::absolute(path, ignored).string();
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

std::string word_in(const Settings& settings, const std::string& key) {
  const auto found = settings.find(key);
  return found == settings.end() ? "" : without_comment(found->second);
}

bool is_true(const std::string& word) { return absl::AsciiStrToLower(word) == "true"; }

Credentials keys_in(const Settings& settings, std::string origin) {
  return {.key_id = word_in(settings, "aws_access_key_id"),
          .secret = word_in(settings, "aws_secret_access_key"),
          .token = first_given(
              {word_in(settings, "aws_security_token"), word_in(settings, "aws_session_token")}),
          .origin = std::move(origin)};
}

Result<Addressing> addressing_named(const std::string& name) {
  if (name.empty() || name == "auto") return Addressing::kAuto;
  if (name == "path") return Addressing::kPath;
  if (name == "virtual") return Addressing::kVirtual;
  return Error(EINVAL, fmt::format("addressing_style is '{}', not auto, path or virtual", name));
}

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

}  // namespace

struct AwsConfig::Profile {
  Settings in_credentials;
  Settings in_config;
  Settings merged;
  std::optional<Settings> services;  // The [services] section that it names.
  std::string origin;

  std::string word(const std::string& key) const { return word_in(merged, key); }
};

AwsConfig::AwsConfig(Variables variables)
    : variables_(std::move(variables)),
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

std::string AwsConfig::profile_name() const {
  return first_given({variable("AWS_DEFAULT_PROFILE"), variable("AWS_PROFILE"), "default"});
}

Result<AwsConfig::Profile> AwsConfig::profile() const {
  const std::string name = profile_name();
  std::string unread;
  const std::vector<Section> credentials = TRY(read_sections(credentials_path_, unread));
  const std::vector<Section> config = TRY(read_sections(config_path_, unread));
  Profile profile{.origin = fmt::format("profile '{}'{}", name, unread)};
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

Result<std::string> AwsConfig::endpoint(const Profile& profile) const {
  if (is_true(first_given({variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"),
                           profile.word("ignore_configured_endpoint_urls")}))) {
    return std::string();
  }
  std::string url = first_given({variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL")});
  if (!url.empty()) return url;
  if (const std::string name = profile.word("services"); !name.empty() && !profile.services) {
    return Error(EINVAL, fmt::format("there is no [services {}] in {}", name, config_path_));
  }
  // The last is a plug-in's setting. Ignoring it, as botocore does, would send the data to AWS.
  return first_given({word_in(profile.services.value_or(Settings()), "s3.endpoint_url"),
                      profile.word("endpoint_url"), profile.word("s3.endpoint_url")});
}

Result<Service> AwsConfig::service() const {
  const Profile chosen = TRY(profile());
  const std::string url = TRY(endpoint(chosen));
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
                                             chosen.word("use_dualstack_endpoint")}))};
}

Result<Credentials> AwsConfig::credentials() const {
  if (!variable("AWS_ACCESS_KEY_ID").empty()) {
    return checked(
        {.key_id = variable("AWS_ACCESS_KEY_ID"),
         .secret = variable("AWS_SECRET_ACCESS_KEY"),
         .token = first_given({variable("AWS_SECURITY_TOKEN"), variable("AWS_SESSION_TOKEN")}),
         .origin = "the environment"});
  }
  Profile chosen = TRY(profile());
  const Credentials saved = keys_in(chosen.in_credentials, chosen.origin);
  const Credentials configured = keys_in(chosen.in_config, chosen.origin);
  const std::string& command = chosen.merged["credential_process"];

  // Where botocore would sign in, using the profile's static keys would act as another identity.
  const auto has = [&](const char* key) { return !chosen.word(key).empty(); };
  const bool has_keys = !saved.key_id.empty() || !configured.key_id.empty();
  const bool signs_in = has("sso_role_name") || has("sso_account_id") ||
                        (has("login_session") && saved.key_id.empty()) ||
                        (has_keys && !variable("AWS_WEB_IDENTITY_TOKEN_FILE").empty());
  if (has("role_arn") || (signs_in && command.empty())) {
    return Error(ENOTSUP, fmt::format("{} signs in through a role or SSO; use another profile with "
                                      "'credential_process = aws configure export-credentials "
                                      "--profile {}'",
                                      chosen.origin, profile_name()));
  }
  if (!saved.key_id.empty()) return checked(saved);
  if (!command.empty()) {
    return checked(
        TRY(run_credential_process(command, "the credential_process of " + chosen.origin)));
  }
  return checked(configured.key_id.empty() && !saved.secret.empty() ? saved : configured);
}

}  // namespace bigdir::s3
