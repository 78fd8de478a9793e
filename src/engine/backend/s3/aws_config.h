#pragma once

#include <map>
#include <optional>
#include <string>

#include "engine/backend/s3/address.h"
#include "engine/backend/s3/ini.h"

namespace bigdir::s3 {

struct Credentials {
  std::string key_id;  // Empty for none: requests then go unsigned.
  std::string secret;
  std::string token;
  std::optional<Time> expires;
  // Where they came from, for messages.
  std::string origin;
};

using Variables = std::map<std::string, std::string>;

// The settings that AWS's tools share, as botocore reads them: environment variables first, then
// the chosen profile in the credentials file, then in the config file. Each call reads the files
// afresh.
class AwsConfig {
 public:
  explicit AwsConfig(Variables variables);
  static AwsConfig of_this_process();

  Result<Service> service() const;
  // May run the profile's credential_process. It never asks the network.
  Result<Credentials> credentials() const;

 private:
  struct Profile;

  // Empty if it is not set.
  std::string variable(const std::string& name) const;
  std::string file_path(const std::string& variable_name, const std::string& usual_name) const;
  std::string profile_name() const;
  Result<Profile> profile() const;
  Result<std::string> endpoint(const Profile& profile) const;

  const Variables variables_;
  // Absolute, since a server leaves its working directory.
  const std::string config_path_;
  const std::string credentials_path_;
};

// Runs `command`, with no shell, and reads the JSON that it prints. Errors quote neither, since
// they may hold secrets. Only `check_interrupt` ends the wait.
Result<Credentials> run_credential_process(const std::string& command, const std::string& origin);

}  // namespace bigdir::s3
