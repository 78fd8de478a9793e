#include "engine/backend/s3/aws_config.h"

#include <gmock/gmock.h>

#include "base/interrupt.h"
#include "engine/backend/s3/credential_cache.h"
#include "engine/backend/s3/credential_chain.h"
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

  static Result<Credentials> credentials(const AwsConfig& of) {
    struct : Http {
      Result<HttpReply> send(const HttpRequest& /*request*/) override { return Error(ENETDOWN); }
    } no_network;
    return find_credentials(of, {no_network, Environment::system()});
  }

  // Of a profile whose credential_process runs this script.
  Result<Credentials> from_process(const std::string& script) {
    put_file("my helper", script);
    put_file(".aws/config", "[default]\ncredential_process = sh \"my helper\"\n");
    return credentials(config());
  }

  const test::ScratchDir home_;
};

TEST_F(AwsFiles, WithNoSettingsRequestsGoUnsigned) {
  EXPECT_EQ(must(credentials(config())).key_id, "");
  EXPECT_EQ(must(config().service()).region, "us-east-1");
}

TEST_F(AwsFiles, TheEnvironmentComesBeforeCredentialsAndThoseBeforeConfig) {
  put_file(".aws/config",
           "[default]\nregion = one\naws_access_key_id = C\naws_secret_access_key = c\n"
           "aws_session_token = of C\nendpoint_url = http://localhost:1\n");
  put_file(".aws/credentials", "[default]\naws_access_key_id = B\naws_secret_access_key = b\n");
  EXPECT_EQ(must(credentials(config())).secret, "b");
  EXPECT_EQ(must(credentials(config())).token, "");
  EXPECT_EQ(must(config().service()).endpoint, "http://localhost:1");

  const AwsConfig overridden = config({{"AWS_ACCESS_KEY_ID", "A"},
                                       {"AWS_SECRET_ACCESS_KEY", "a"},
                                       {"AWS_SESSION_TOKEN", "t"},
                                       {"AWS_DEFAULT_REGION", "two"},
                                       {"AWS_ENDPOINT_URL", "http://localhost:2"},
                                       {"AWS_ENDPOINT_URL_S3", "http://localhost:3"}});
  EXPECT_EQ(must(credentials(overridden)).token, "t");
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

// The expected keys are those that botocore chooses.
TEST_F(AwsFiles, TheIdentityIsBotocores) {
  put_file("helper",
           R"(echo "{\"Version\": 1, \"AccessKeyId\": \"P$#$1\", \"SecretAccessKey\": \"s\"}")");
  const auto keys = [](const std::string& id) {
    return "aws_access_key_id = " + id + "\naws_secret_access_key = s\n";
  };
  const std::string process = "credential_process = sh helper";
  const struct {
    std::string config, credentials;
    Variables variables;
    const char* key_id;
  } cases[] = {{"[default]\n" + keys("C") + process, "", {}, "P0"},
               {"[default]\n" + process, "[default]\n" + keys("B"), {}, "B"},
               {"[default]\n" + process + "\n\n    --role=a\n# note\n  b\n", "", {}, "P2--role=a"},
               {"[default]\n" + process + " $HOME;a&b # 'c d'", "", {}, "P3$HOME;a&b"},
               {"[default]\n" + keys("C"), "", {{"AWS_SECRET_ACCESS_KEY", "alone"}}, "C"},
               {"[profile default]\n" + keys("C") + "[default]\n" + keys("D"), "", {}, "D"},
               {"[default]\n" + keys("D") + "[profile default]\n" + keys("C"), "", {}, "C"},
               {"[DEFAULT]\n" + keys("C") + "[profile 'a b']\n", "", {{"AWS_PROFILE", "a b"}}, "C"},
               {"",
                "[a]\n" + keys("A") + "[b]\n" + keys("B"),
                {{"AWS_PROFILE", "a"}, {"AWS_DEFAULT_PROFILE", "b"}},
                "B"},
               {"[default]\n" + keys("C"), "", {{"AWS_SHARED_CREDENTIALS_FILE", "/"}}, "C"},
               {"[default]\n" + keys("C"), "", {{"AWS_CONFIG_FILE", "$HOME/.aws/config"}}, "C"}};
  for (const auto& given : cases) {
    put_file(".aws/config", given.config);
    put_file(".aws/credentials", given.credentials);
    EXPECT_EQ(must(credentials(config(given.variables))).key_id, given.key_id) << given.config;
  }
}

TEST_F(AwsFiles, TheEndpointIsBotocores) {
  put_file(".aws/config",
           "[default]\nendpoint_url = top\nuse_fips_endpoint = True\ns3 =\n endpoint_url = nested\n"
           "[profile lost]\nservices = absent\n");
  EXPECT_EQ(must(config().service()).endpoint, "top");
  EXPECT_TRUE(must(config().service()).uses_fips);
  EXPECT_EQ(must(config({{"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true"}}).service()).endpoint, "");
  EXPECT_EQ(must(config({{"REQUESTS_CA_BUNDLE", "/ca.pem"}}).service()).ca_bundle, "/ca.pem");
  EXPECT_THAT(config({{"AWS_PROFILE", "lost"}}).service().error().message(),
              HasSubstr("no [services absent]"));
}

TEST_F(AwsFiles, TheStoreIsAskedToEncryptAndToChargeTheRequester) {
  EXPECT_TRUE(must(config().service()).write_headers.empty());
  put_file(".aws/config", "[default]\ns3 =\n requester_pays = true\n sse_kms_key_id = alias/a\n");
  EXPECT_TRUE(must(config().service()).requester_pays);
  EXPECT_EQ(must(config({{"BIGDIR_S3_SSE_KMS_KEY_ID", "alias/b"}}).service()).write_headers,
            (Headers{{"x-amz-server-side-encryption", "aws:kms"},
                     {"x-amz-server-side-encryption-aws-kms-key-id", "alias/b"}}));
  EXPECT_EQ(config({{"BIGDIR_S3_SSE", "kms"}}).service().code(), EINVAL);
  EXPECT_EQ(config({{"BIGDIR_S3_SSE", "AES256"}}).service().code(), EINVAL);
  EXPECT_EQ(config({{"BIGDIR_S3_SSE_KMS_KEY_ID", "a\r\nb: c"}}).service().code(), EINVAL);
}

TEST_F(AwsFiles, AFileThatCannotBeReadIsNamedWhereKeysAreMissed) {
  EXPECT_THAT(must(credentials(config({{"AWS_SHARED_CREDENTIALS_FILE", "/"}}))).origin,
              HasSubstr("(/: Is a directory)"));
}

TEST_F(AwsFiles, AnExpirationHasManySpellings) {
  for (const std::string time :
       {"2023-11-14T22:13:20Z", "2023-11-14 22:13:20+00:00", "2023-11-14T23:13:20.000+0100",
        "2023-11-14 22:13:20 UTC", "2023-11-14T22:13:20", "20231114T221320Z"}) {
    const Credentials keys = must(from_process(
        R"(echo '{"Version": 1, "AccessKeyId": "K", "SecretAccessKey": "s", "Expiration": ")" +
        time + "\"}'"));
    EXPECT_EQ(keys.expires, Time{1'700'000'000}) << time;
  }
}

TEST_F(AwsFiles, AProcessThatHangsIsInterrupted) {
  const InterruptScope scope([] { return Error(EINTR); });
  EXPECT_EQ(from_process("exec sleep 1000").code(), EINTR);
  EXPECT_EQ(from_process("exec sleep 1000 >&-").code(), EINTR);
}

TEST_F(AwsFiles, AreReadAsPeopleSaveThem) {
  for (const char* text :
       {"\uFEFF[default]\r\naws_access_key_id=K\r\naws_secret_access_key=a/b+c#=\r\n",
        "# mine\n\n [ default ] ; main\n  AWS_ACCESS_KEY_ID : K # old\n"
        "  aws_secret_access_key\t=\u00A0a/b+c#=  "}) {
    put_file(".aws/credentials", text);
    EXPECT_EQ(must(credentials(config())).key_id, "K") << text;
    EXPECT_EQ(must(credentials(config())).secret, "a/b+c#=") << text;
  }
}

TEST_F(AwsFiles, MistakesAreNamedWithoutTheirSecrets) {
  const std::pair<std::string, const char*> mistakes[] = {
      {"[default]\n\nhush\n", "credentials: line 3: expected NAME = VALUE"},
      {"aws_secret_access_key = hush", "line 1: expected a heading"},
      {"[default]\naws_secret_access_key = hush", "the access key is missing from profile"},
      {"[default]\naws_access_key_id = \"K\"\naws_secret_access_key = hush", "a quote"},
      {"[default]\nregion = hush\n[default]\nregion = b", "line 4: this name has another value"},
      {"[default]\ncredential_process = 'hush", "a quote is not closed"},
      {"[default]\ncredential_process = /absent hush", "it cannot be run"},
      {"[default]\nsso_role_name = r", "export-credentials"},
      {std::string("\xFF\xFE[\0d\0", 6), "UTF-16"}};
  for (const auto& [text, message] : mistakes) {
    put_file(".aws/credentials", text);
    EXPECT_THAT(credentials(config()).error().message(),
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

TEST(CredentialCache, RenewsBeforeExpiryAndOutlastsASourceThatFails) {
  test::FakeEnvironment environment;
  int issued = 0;
  bool broken = false;
  CredentialCache cache(
      [&]() -> Result<Credentials> {
        if (broken) return Error(EACCES);
        return Credentials{.key_id = std::to_string(++issued),
                           .expires = Time{environment.now().seconds + 3600}};
      },
      1min, environment);
  const auto key_after = [&](Duration time) {
    environment.sleep(time);
    return must(cache.current(environment.now())).key_id;
  };
  EXPECT_EQ(key_after(0s), "1");
  EXPECT_EQ(key_after(50min), "1");
  EXPECT_EQ(key_after(6min), "2");
  broken = true;
  EXPECT_EQ(key_after(59min), "2");
  environment.sleep(2min);
  EXPECT_EQ(cache.current(environment.now()).code(), EAGAIN);
  broken = false;
  EXPECT_EQ(key_after(3s), "3");
}

}  // namespace
}  // namespace bigdir::s3
