#pragma once

#include <map>
#include <optional>
#include <string>

#include "engine/backend/s3/address.h"
#include "engine/backend/s3/ini.h"

namespace bigdir::s3 {

using Variables = std::map<std::string, std::string>;

// A setting that is absent is an empty string.
std::string word_in(const Settings& settings, const std::string& key);
std::string first_given(std::initializer_list<std::string> choices);
bool is_true(const std::string& word);

struct Profile {
  std::string word(const std::string& key) const { return word_in(merged, key); }
  bool has(const std::string& key) const { return !word(key).empty(); }

  std::string name;
  Settings in_credentials;
  Settings in_config;
  Settings merged;
  std::optional<Settings> services;  // The [services] section that it names.
  std::string origin;
};

// The settings that AWS's tools share, as botocore reads them: environment variables first, then
// the chosen profile in the credentials file, then in the config file. Each call reads the files
// afresh.
class AwsConfig {
 public:
  explicit AwsConfig(Variables variables);
  static AwsConfig of_this_process();

  Result<Service> service() const;

  // Empty if it is not set.
  std::string variable(const std::string& name) const;
  // The one that the environment chooses.
  Result<Profile> profile() const;
  Result<Profile> profile(const std::string& name) const;
  // Of "s3" or "sts". Empty for AWS's own.
  Result<std::string> endpoint(const Profile& profile, const std::string& service) const;
  // From the working directory that this was made in, which a server leaves.
  std::string absolute_path(const std::string& path) const;

 private:
  std::string file_path(const std::string& variable_name, const std::string& usual_name) const;
  // One for which botocore has no name.
  std::string own_setting(const Profile& profile, const std::string& key) const;

  const Variables variables_;
  const std::string directory_;
  const std::string config_path_;
  const std::string credentials_path_;
};

}  // namespace bigdir::s3
