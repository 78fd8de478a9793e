#include "engine/backend/s3/credential_chain.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <set>

#include "base/text.h"

namespace bigdir::s3 {
namespace {

Credentials keys_in(const Settings& settings, std::string origin) {
  return {.key_id = word_in(settings, "aws_access_key_id"),
          .secret = word_in(settings, "aws_secret_access_key"),
          .token = first_given(
              {word_in(settings, "aws_security_token"), word_in(settings, "aws_session_token")}),
          .origin = std::move(origin)};
}

class CredentialChain {
 public:
  CredentialChain(const AwsConfig& config, CredentialServices services)
      : config_(config), services_(services) {}

  Result<Credentials> find() {
    if (!variable("AWS_ACCESS_KEY_ID").empty()) return of_environment();
    chosen_ = TRY(config_.profile());
    // The variables stand in for the keys of the chosen profile, unless that has a role of another
    // kind.
    const std::string token_file = first_given(
        {variable("AWS_WEB_IDENTITY_TOKEN_FILE"), chosen_.word("web_identity_token_file")});
    // Nor may a pod's token go to another store, for which the profile has keys.
    const bool is_for_other_store = chosen_.has("endpoint_url") && chosen_.has("aws_access_key_id");
    if (!token_file.empty() && !assumes_role_with_keys(chosen_) && !is_for_other_store) {
      Role role = TRY(role_of(chosen_));
      role.arn = first_given({variable("AWS_ROLE_ARN"), role.arn});
      role.session_name = first_given({variable("AWS_ROLE_SESSION_NAME"), role.session_name});
      return of_web_identity(role, token_file);
    }
    Credentials keys = TRY(of_profile(chosen_));
    if (!keys.key_id.empty()) return keys;
    if (!container_url().empty()) return of_container();
    return is_true(variable("BIGDIR_INSTANCE_ROLE")) ? of_instance() : keys;
  }

 private:
  static bool assumes_role_with_keys(const Profile& profile) {
    return profile.has("role_arn") && !profile.has("web_identity_token_file");
  }

  std::string variable(const std::string& name) const { return config_.variable(name); }

  // It is read each time, since Kubernetes replaces it.
  Result<std::string> token_in(const std::string& path) const {
    const Result<std::string> text = read_text_file(config_.absolute_path(path));
    if (!text.ok())
      return Error(EINVAL, fmt::format("token file {}: {}", path, Error(text.code()).message()));
    return std::string(absl::StripAsciiWhitespace(*text));
  }

  Result<Role> role_of(const Profile& profile) const {
    const Service service = TRY(config_.service());
    return Role{first_given({TRY(config_.endpoint(chosen_, "sts")), sts_endpoint(service)}),
                service.region,
                profile.word("role_arn"),
                profile.word("role_session_name"),
                profile.word("external_id"),
                profile.word("duration_seconds")};
  }

  Result<Credentials> of_environment() const {
    return checked(
        {.key_id = variable("AWS_ACCESS_KEY_ID"),
         .secret = variable("AWS_SECRET_ACCESS_KEY"),
         .token = first_given({variable("AWS_SECURITY_TOKEN"), variable("AWS_SESSION_TOKEN")}),
         .origin = "the environment"});
  }

  Result<Credentials> of_profile(const Profile& profile) {
    if (assumes_role_with_keys(profile)) return of_role(profile);
    if (profile.has("web_identity_token_file"))
      return of_web_identity(TRY(role_of(profile)), profile.word("web_identity_token_file"));
    Credentials keys = TRY(of_own_keys(profile));
    return keys.key_id.empty() && profile.has("credential_source") ? of_named_source(profile)
                                                                   : keys;
  }

  static Result<Credentials> of_own_keys(const Profile& profile) {
    const Credentials saved = keys_in(profile.in_credentials, profile.origin);
    const Credentials configured = keys_in(profile.in_config, profile.origin);
    const auto process = profile.merged.find("credential_process");
    const std::string command = process == profile.merged.end() ? "" : process->second;

    // Where botocore would sign in, using the profile's static keys would act as another identity.
    const bool signs_in = profile.has("sso_role_name") || profile.has("sso_account_id") ||
                          (profile.has("login_session") && saved.key_id.empty());
    if (signs_in && command.empty()) {
      return Error(ENOTSUP, fmt::format("{} signs in through a browser; use another profile with "
                                        "'credential_process = aws configure export-credentials "
                                        "--profile {}'",
                                        profile.origin, profile.name));
    }
    if (!saved.key_id.empty()) return checked(saved);
    if (!command.empty())
      return run_credential_process(command, "the credential_process of " + profile.origin);
    return checked(configured.key_id.empty() && !saved.secret.empty() ? saved : configured);
  }

  Result<Credentials> of_role(const Profile& profile) {
    const auto mistake = [&](std::string_view what) {
      return Error(EINVAL, fmt::format("{} {}", profile.origin, what));
    };
    if (!visited_.insert(profile.name).second) return mistake("is in a loop of source_profile");
    if (profile.has("mfa_serial"))
      return mistake("has mfa_serial, and so needs a credential_process that asks for the code");
    if (profile.has("source_profile") == profile.has("credential_source"))
      return mistake("has role_arn, and so needs either source_profile or credential_source");
    const Credentials caller =
        TRY(profile.has("source_profile") ? of_source_profile(profile) : of_named_source(profile));
    if (caller.key_id.empty())
      return mistake("has a role, but its source has no keys to assume it with");
    return services_.assume_role(TRY(role_of(profile)), caller);
  }

  // There, keys come before a role, so a profile can be its own source.
  Result<Credentials> of_source_profile(const Profile& profile) {
    const Profile source = TRY(config_.profile(profile.word("source_profile")));
    return source.has("aws_access_key_id") ? of_own_keys(source) : of_profile(source);
  }

  Result<Credentials> of_named_source(const Profile& profile) {
    const std::string name = absl::AsciiStrToLower(profile.word("credential_source"));
    if (name == "environment") return of_environment();
    if (name == "ecscontainer") return of_container();
    if (name == "ec2instancemetadata") return of_instance();
    return Error(
        EINVAL,
        fmt::format(
            "the credential_source of {} is not Environment, EcsContainer or Ec2InstanceMetadata",
            profile.origin));
  }

  Result<Credentials> of_web_identity(const Role& role, const std::string& token_file) {
    if (role.arn.empty())
      return Error(EINVAL, "a web identity's token needs a role, in AWS_ROLE_ARN or role_arn");
    return services_.assume_role_with_web_identity(role, TRY(token_in(token_file)));
  }

  std::string container_url() const {
    const std::string path = variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    if (path.empty()) return variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    return "http://169.254.170.2" + (path.starts_with('/') ? path : "/" + path);
  }

  Result<Credentials> of_container() {
    if (container_url().empty())
      return Error(EINVAL,
                   "neither AWS_CONTAINER_CREDENTIALS_RELATIVE_URI nor "
                   "AWS_CONTAINER_CREDENTIALS_FULL_URI is set");
    const std::string file = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    return services_.of_container(
        container_url(),
        file.empty() ? variable("AWS_CONTAINER_AUTHORIZATION_TOKEN") : TRY(token_in(file)));
  }

  Result<Credentials> of_instance() {
    if (is_true(variable("AWS_EC2_METADATA_DISABLED")))
      return Error(EINVAL,
                   "the instance's role is asked for, but AWS_EC2_METADATA_DISABLED forbids it");
    const std::string mode = first_given({variable("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE"),
                                          chosen_.word("ec2_metadata_service_endpoint_mode")});
    return services_.of_instance(
        first_given({variable("AWS_EC2_METADATA_SERVICE_ENDPOINT"),
                     chosen_.word("ec2_metadata_service_endpoint"),
                     absl::AsciiStrToLower(mode) == "ipv6" ? "http://[fd00:ec2::254]"
                                                           : "http://169.254.169.254"}));
  }

  const AwsConfig& config_;
  CredentialServices services_;
  Profile chosen_;
  std::set<std::string> visited_;  // The profiles whose roles are being assumed.
};

}  // namespace

Result<Credentials> find_credentials(const AwsConfig& config, CredentialServices services) {
  return CredentialChain(config, services).find();
}

}  // namespace bigdir::s3
