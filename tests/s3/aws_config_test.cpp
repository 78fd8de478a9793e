#include "s3/aws_config.h"

#include <gmock/gmock.h>

#include "s3/keyring.h"
#include "support/expect.h"
#include "support/fake_environment.h"
#include "support/scratch_dir.h"

namespace bigdir::s3 {
namespace {

using namespace std::chrono_literals;
using test::must;
using test::put_file;
using testing::HasSubstr;
using testing::Not;

class AwsFiles : public testing::Test {
 protected:
  AwsConfig config(Variables variables = {}) {
    variables["HOME"] = home_.path();
    return AwsConfig(variables);
  }

  // Of a profile whose credential_process runs this script.
  Result<Credentials> from_process(const std::string& script) {
    put_file("my helper", script);
    put_file(".aws/config", "[default]\ncredential_process = sh \"my helper\"\n");
    return config().credentials();
  }

  const test::ScratchDir home_;
};

TEST_F(AwsFiles, WithNoSettingsRequestsGoUnsigned) {
  EXPECT_EQ(must(config().credentials()).key_id, "");
  EXPECT_EQ(must(config().service()).region, "us-east-1");
}

TEST_F(AwsFiles, TheEnvironmentComesBeforeCredentialsAndThoseBeforeConfig) {
  put_file(".aws/config",
           "[default]\nregion = one\naws_access_key_id = C\naws_secret_access_key = c\n"
           "aws_session_token = of C\nendpoint_url = http://localhost:1\n");
  put_file(".aws/credentials", "[default]\naws_access_key_id = B\naws_secret_access_key = b\n");
  EXPECT_EQ(must(config().credentials()).secret, "b");
  EXPECT_EQ(must(config().credentials()).token, "");
  EXPECT_EQ(must(config().service()).endpoint, "http://localhost:1");

  const AwsConfig overridden = config({{"AWS_ACCESS_KEY_ID", "A"},
                                       {"AWS_SECRET_ACCESS_KEY", "a"},
                                       {"AWS_SESSION_TOKEN", "t"},
                                       {"AWS_DEFAULT_REGION", "two"},
                                       {"AWS_ENDPOINT_URL", "http://localhost:2"},
                                       {"AWS_ENDPOINT_URL_S3", "http://localhost:3"}});
  EXPECT_EQ(must(overridden.credentials()).token, "t");
  EXPECT_EQ(must(overridden.service()).region, "two");
  EXPECT_EQ(must(overridden.service()).endpoint, "http://localhost:3");
}

TEST_F(AwsFiles, AProfileHasNestedSettingsAndServices) {
  put_file("elsewhere",
           "[default]\nregion = wrong\n[profile work]\ns3 =\n  addressing_style = virtual\n"
           "region = right\nservices = local\n[services local]\n"
           "sts =\n  endpoint_url = wrong\ns3 =\n  endpoint_url = http://localhost:9\n");
  const Service service =
      must(config({{"AWS_PROFILE", "work"}, {"AWS_CONFIG_FILE", "elsewhere"}}).service());
  EXPECT_EQ(service.region, "right");
  EXPECT_EQ(service.addressing, Addressing::kVirtual);
  EXPECT_EQ(service.endpoint, "http://localhost:9");
}

TEST_F(AwsFiles, AreReadAsPeopleSaveThem) {
  for (const char* text :
       {"\uFEFF[default]\r\naws_access_key_id=K\r\naws_secret_access_key=a/b+c#=\r\n",
        "# mine\n\n [ default ] ; main\n  AWS_ACCESS_KEY_ID : K # old\n"
        "  aws_secret_access_key\t=\u00A0a/b+c#=  "}) {
    put_file(".aws/credentials", text);
    EXPECT_EQ(must(config().credentials()).key_id, "K") << text;
    EXPECT_EQ(must(config().credentials()).secret, "a/b+c#=") << text;
  }
}

TEST_F(AwsFiles, MistakesAreNamedWithoutTheirSecrets) {
  const std::pair<std::string, const char*> mistakes[] = {
      {"[default]\n\nhush\n", "credentials: line 3: expected NAME = VALUE"},
      {"aws_secret_access_key = hush", "line 1: expected a heading"},
      {"[default]\naws_secret_access_key = hush", "the access key is missing from profile"},
      {"[default]\naws_access_key_id = \"K\"\naws_secret_access_key = hush", "a quote"},
      {"[default]\nrole_arn = r", "export-credentials"},
      {std::string("\xFF\xFE[\0d\0", 6), "UTF-16"}};
  for (const auto& [text, message] : mistakes) {
    put_file(".aws/credentials", text);
    EXPECT_THAT(config().credentials().error().message(),
                AllOf(HasSubstr(message), Not(HasSubstr("hush"))));
  }
  put_file(".aws/credentials", "");
  EXPECT_THAT(config({{"AWS_PROFILE", "typo"}}).service().error().message(), HasSubstr("[typo]"));
}

TEST_F(AwsFiles, AProcessGivesCredentials) {
  const Credentials keys = must(from_process(
      R"(echo '{"Version": 1, "AccessKeyId": "K", "SecretAccessKey": "a\/b", "SessionToken": "T",
               "Expiration": "2023-11-14T23:13:20.5+01:00"}')"));
  EXPECT_EQ(keys.secret, "a/b");
  EXPECT_EQ(keys.token, "T");
  EXPECT_EQ(keys.expires, Time{1'700'000'000});
}

TEST_F(AwsFiles, AProcessThatFailsIsNamedWithoutItsOutput) {
  for (const char* script :
       {"echo hush; exit 3", "echo hush", "yes hush", "yes [ | head -n 9999",
        R"(echo '{"Version": 2, "AccessKeyId": "K", "SecretAccessKey": "hush"}')",
        R"(echo '{"Version": 1, "SecretAccessKey": "hush"}')"}) {
    EXPECT_THAT(
        from_process(script).error().message(),
        AllOf(HasSubstr("credential_process of profile 'default'"), Not(HasSubstr("hush"))));
  }
}

TEST(Keyring, RenewsBeforeExpiryAndOutlastsASourceThatFails) {
  test::FakeEnvironment environment;
  int issued = 0;
  bool broken = false;
  Keyring keyring(
      [&]() -> Result<Credentials> {
        if (broken) return Error(EACCES);
        return Credentials{.key_id = std::to_string(++issued),
                           .expires = Time{environment.now().seconds + 3600}};
      },
      1min, environment);
  const auto key_after = [&](Duration time) {
    environment.sleep(time);
    return must(keyring.current(environment.now())).key_id;
  };
  EXPECT_EQ(key_after(0s), "1");
  EXPECT_EQ(key_after(50min), "1");
  EXPECT_EQ(key_after(6min), "2");
  broken = true;
  EXPECT_EQ(key_after(59min), "2");
  environment.sleep(2min);
  EXPECT_EQ(keyring.current(environment.now()).code(), EAGAIN);
  broken = false;
  EXPECT_EQ(key_after(3s), "3");
}

}  // namespace
}  // namespace bigdir::s3
