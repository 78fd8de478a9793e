#include "s3/aws_config.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/text.h"
#include "s3/credential_process.h"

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

Result<Sections> read_sections(const std::string& path) {
  const Result<std::string> text = read_text_file(path);
  if (text.code() == ENOENT || text.code() == ENOTDIR) return Sections{};
  Result<Sections> sections = parse_ini(TRY(text));
  return sections.ok() ? sections : sections.error().within(path);
}

Result<Addressing> addressing_named(const std::string& name) {
  if (name.empty() || name == "auto") return Addressing::kAuto;
  if (name == "path") return Addressing::kPath;
  if (name == "virtual") return Addressing::kVirtual;
  return Error(EINVAL, fmt::format("addressing_style is '{}', not auto, path or virtual", name));
}

Result<Credentials> checked(Credentials keys) {
  if (keys.key_id.empty() != keys.secret.empty()) {
    return Error(EINVAL, fmt::format("the {} key is missing from {}",
                                     keys.secret.empty() ? "secret" : "access", keys.origin));
  }
  // They go into headers, and a stray character would pass for a wrong key.
  const auto belongs = [](char c) { return absl::ascii_isgraph(c) && c != '"' && c != '\''; };
  if (!std::ranges::all_of(keys.key_id + keys.token, belongs)) {
    return Error(EINVAL, fmt::format("the access key or token in {} has a quote, space or other "
                                     "stray character in it",
                                     keys.origin));
  }
  return keys;
}

}  // namespace

AwsConfig::AwsConfig(Variables variables)
    : variables_(std::move(variables)),
      config_path_(file_path("AWS_CONFIG_FILE", "config")),
      credentials_path_(file_path("AWS_SHARED_CREDENTIALS_FILE", "credentials")) {}

AwsConfig AwsConfig::of_this_process() {
  Variables variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("AWS_") && !text.starts_with("HOME=")) continue;
    const size_t mark = text.find('=');
    variables.emplace(text.substr(0, mark), text.substr(mark + 1));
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
  if (path.starts_with("~/")) {
    path.replace(0, 1, variable("HOME").empty() ? home_of_user() : variable("HOME"));
  }
  return absolute_path(path);
}

std::string AwsConfig::profile_name() const {
  return first_given({variable("AWS_PROFILE"), variable("AWS_DEFAULT_PROFILE"), "default"});
}

Result<Section> AwsConfig::profile() const {
  const std::string name = profile_name();
  Sections credentials = TRY(read_sections(credentials_path_));
  Sections config = TRY(read_sections(config_path_));
  if (name != "default" && !credentials.contains(name) && !config.contains("profile " + name)) {
    return Error(EINVAL, fmt::format("there is no [{0}] in {1}, and no [profile {0}] in {2}", name,
                                     credentials_path_, config_path_));
  }
  Section settings = credentials[name];
  // A token belongs to the keys beside it.
  if (settings.contains("aws_access_key_id")) settings.emplace("aws_session_token", "");
  settings.merge(config["profile " + name]);
  if (name == "default") settings.merge(config[name]);
  settings.merge(config["services " + settings["services"]]);
  return settings;
}

Result<Service> AwsConfig::service() const {
  Section settings = TRY(profile());
  return Service{
      .endpoint = first_given({variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"),
                               settings["s3.endpoint_url"], settings["endpoint_url"]}),
      .region = first_given({variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"),
                             settings["region"], Service().region}),
      .addressing = TRY(addressing_named(settings["s3.addressing_style"])),
      .ca_bundle = absolute_path(first_given({variable("AWS_CA_BUNDLE"), settings["ca_bundle"]}))};
}

Result<Credentials> AwsConfig::credentials() const {
  Credentials keys = TRY(checked({.key_id = variable("AWS_ACCESS_KEY_ID"),
                                  .secret = variable("AWS_SECRET_ACCESS_KEY"),
                                  .token = variable("AWS_SESSION_TOKEN"),
                                  .origin = "the environment"}));
  if (!keys.key_id.empty()) return keys;

  Section settings = TRY(profile());
  const std::string origin = fmt::format("profile '{}'", profile_name());
  const std::string& command = settings["credential_process"];
  // Keys beside a role are only there to assume it.
  if (settings.contains("role_arn") || (command.empty() && (settings.contains("sso_session") ||
                                                            settings.contains("sso_start_url")))) {
    return Error(ENOTSUP, fmt::format("{} signs in through a role or SSO; use another profile with "
                                      "'credential_process = aws configure export-credentials "
                                      "--profile {}'",
                                      origin, profile_name()));
  }
  keys = TRY(checked({.key_id = settings["aws_access_key_id"],
                      .secret = settings["aws_secret_access_key"],
                      .token = settings["aws_session_token"],
                      .origin = origin}));
  if (!keys.key_id.empty() || command.empty()) return keys;
  return checked(TRY(run_credential_process(command, "the credential_process of " + origin)));
}

}  // namespace bigdir::s3
