#include "engine/backend/s3/credential_chain.h"

#include <gmock/gmock.h>

#include <deque>

#include "support/expect.h"
#include "support/fake_environment.h"
#include "support/scratch_dir.h"

namespace bigdir::s3 {
namespace {

using test::must;
using test::put_file;
using testing::ElementsAre;
using testing::HasSubstr;

// Plays every service, without a socket. Each endpoint is set, so that no default is ever used.
class TemporaryKeys : public testing::Test, public Http {
 protected:
  struct Sent {
    std::string line;  // "METHOD URL"
    Headers headers;
    std::string body;
    bool avoids_proxy;
  };

  Result<HttpReply> send(const HttpRequest& request) override {
    sent_.push_back({request.method + " " + request.url.text(), request.headers,
                     std::string(request.body), request.avoids_proxy});
    if (replies_.empty()) return Error(EIO, "nothing was to be asked");
    Result<HttpReply> reply = replies_.front();
    replies_.pop_front();
    return reply;
  }

  Result<Credentials> find(const std::string& config, Variables variables = {}) {
    put_file(".aws/config", config);
    variables.insert({{"HOME", home_.path()},
                      {"AWS_ENDPOINT_URL_STS", "http://127.0.0.1:1"},
                      {"AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://127.0.0.1:2"}});
    sent_.clear();
    return find_credentials(AwsConfig(variables), {*this, environment_});
  }

  std::vector<std::string> lines() const {
    std::vector<std::string> all;
    for (const Sent& one : sent_) all.push_back(one.line);
    return all;
  }

  static HttpReply from_sts(const std::string& key) {
    return {200,
            {},
            "<Response><Result><Credentials><AccessKeyId>" + key +
                "</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
                "<SessionToken>token-of-" +
                key +
                "</SessionToken><Expiration>2023-11-14T23:13:20Z</Expiration></Credentials></"
                "Result></Response>"};
  }
  static HttpReply sts_error(int status, const std::string& code, const std::string& message = "") {
    return {status,
            {},
            "<ErrorResponse><Error><Code>" + code + "</Code><Message>" + message +
                "</Message></Error></ErrorResponse>"};
  }
  static HttpReply from_agent(const std::string& key) {
    return {
        200,
        {},
        R"({"AccessKeyId": ")" + key +
            R"(", "SecretAccessKey": "s", "Token": "T", "Expiration": "2023-11-14T23:13:20Z"})"};
  }

  const std::string keys_ = "aws_access_key_id = STATIC\naws_secret_access_key = hush\n";
  const Variables web_identity_{{"AWS_WEB_IDENTITY_TOKEN_FILE", "token"}, {"AWS_ROLE_ARN", "a:b"}};
  const test::ScratchDir home_;
  test::FakeEnvironment environment_;
  std::deque<Result<HttpReply>> replies_;
  std::vector<Sent> sent_;
};

TEST_F(TemporaryKeys, AWebIdentityComesBeforeAProfilesKeysAndItsTokenIsReadEachTime) {
  for (const std::string token : {"first", "second"}) {
    put_file("token", token + "+\n");
    replies_ = {from_sts("WEB")};
    const Credentials keys = must(find("[default]\n" + keys_, web_identity_));
    EXPECT_EQ(keys.token, "token-of-WEB");
    EXPECT_EQ(keys.expires, Time{1'700'003'600});
    ASSERT_THAT(lines(), ElementsAre("POST http://127.0.0.1:1/"));
    EXPECT_EQ(sent_[0].body,
              "Action=AssumeRoleWithWebIdentity&WebIdentityToken=" + token +
                  "%2B&RoleArn=a%3Ab&RoleSessionName=bigdir-1700000000&Version=2011-06-15");
    EXPECT_FALSE(sent_[0].headers.contains("authorization"));
  }
}

TEST_F(TemporaryKeys, AProfileWithItsOwnStoreAndKeysGetsNoWebIdentity) {
  put_file("token", "hush");
  const std::string profile = "[default]\nendpoint_url = http://127.0.0.1:2\n" + keys_;
  EXPECT_EQ(must(find(profile, web_identity_)).key_id, "STATIC");
  EXPECT_TRUE(sent_.empty());
}

TEST_F(TemporaryKeys, EachRoleOfAChainIsAssumedWithTheKeysOfTheOneBefore) {
  replies_ = {from_sts("INNER"), from_sts("OUTER")};
  EXPECT_EQ(must(find("[default]\nregion = r\nrole_arn = outer\nsource_profile = a\nexternal_id = "
                      "e\nduration_seconds = 900\n"
                      "role_session_name = n\n[profile a]\nrole_arn = inner\nsource_profile = "
                      "b\n[profile b]\n" +
                      keys_))
                .key_id,
            "OUTER");
  ASSERT_EQ(sent_.size(), 2);
  EXPECT_THAT(sent_[0].headers["authorization"], HasSubstr("STATIC/20231114/r/sts/aws4_request"));
  EXPECT_EQ(sent_[1].headers["x-amz-security-token"], "token-of-INNER");
  EXPECT_EQ(sent_[1].body,
            "Action=AssumeRole&ExternalId=e&RoleArn=outer&RoleSessionName=n&DurationSeconds=900&"
            "Version=2011-06-15");

  replies_ = {from_sts("OWN")};
  EXPECT_EQ(must(find("[default]\nrole_arn = r\nsource_profile = default\n" + keys_)).key_id,
            "OWN");
}

TEST_F(TemporaryKeys, AContainersAgentIsAskedLastAndPastAnyProxy) {
  put_file("token", "Bearer x\n");
  const Variables container{{"AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1:3/v1/"},
                            {"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token"}};
  EXPECT_EQ(must(find("[default]\n" + keys_, container)).key_id, "STATIC");
  replies_ = {from_agent("TASK")};
  EXPECT_EQ(must(find("", container)).token, "T");
  ASSERT_THAT(lines(), ElementsAre("GET http://127.0.0.1:3/v1/"));
  EXPECT_EQ(sent_[0].headers["authorization"], "Bearer x");
  EXPECT_TRUE(sent_[0].avoids_proxy);
}

TEST_F(TemporaryKeys, TheInstanceIsAskedOnlyIfASettingSaysSo) {
  EXPECT_EQ(must(find("")).key_id, "");
  EXPECT_THAT(lines(), ElementsAre());
  const std::string profile = "[default]\ncredential_source = Ec2InstanceMetadata\n";
  const std::string roles = "GET http://127.0.0.1:2/latest/meta-data/iam/security-credentials/";
  for (const auto& [config, variables] :
       {std::pair(profile, Variables()), {"", {{"BIGDIR_INSTANCE_ROLE", "true"}}}}) {
    replies_ = {HttpReply{200, {}, "session"}, HttpReply{200, {}, "name\n"}, from_agent("NODE")};
    EXPECT_EQ(must(find(config, variables)).key_id, "NODE");
    ASSERT_THAT(lines(),
                ElementsAre("PUT http://127.0.0.1:2/latest/api/token", roles, roles + "name"));
    EXPECT_EQ(sent_[2].headers["x-aws-ec2-metadata-token"], "session");
  }
  replies_ = {HttpReply{200, {}, "session"}, HttpReply{200, {}, "name"}, from_agent("NODE"),
              from_sts("ROLE")};
  EXPECT_EQ(must(find(profile + "role_arn = r")).key_id, "ROLE");
}

TEST_F(TemporaryKeys, AMistakeIsNamedBeforeAnythingIsSent) {
  const std::string role = "[default]\nrole_arn = r\n";
  const struct {
    std::string config;
    Variables variables;
    const char* message;
  } mistakes[] = {{role, {}, "either source_profile or credential_source"},
                  {role + "source_profile = a\n[profile a]\nrole_arn = s\nsource_profile = default",
                   {},
                   "loop"},
                  {role + "source_profile = typo", {}, "[typo]"},
                  {role + "source_profile = a\n[profile a]", {}, "no keys"},
                  {role + "source_profile = default\nmfa_serial = m\n" + keys_, {}, "mfa_serial"},
                  {role + "credential_source = Other", {}, "is not Environment"},
                  {role + "credential_source = Ec2InstanceMetadata",
                   {{"AWS_EC2_METADATA_DISABLED", "true"}},
                   "forbids"},
                  {"", web_identity_, "token file token: No such file"},
                  {"[default]\nweb_identity_token_file = token", {}, "needs a role"},
                  {"",
                   {{"AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1.localhost/"}},
                   "must be https"},
                  {"",
                   {{"AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1:3"},
                    {"AWS_CONTAINER_AUTHORIZATION_TOKEN", "a\r\nb: c"}},
                   "line break"}};
  for (const auto& [config, variables, message] : mistakes) {
    const Error error = find(config, variables).error();
    EXPECT_THAT(error.message(), HasSubstr(message));
    EXPECT_EQ(error.code(), EINVAL) << message;
    EXPECT_THAT(lines(), ElementsAre());
  }
}

TEST_F(TemporaryKeys, WhatMayPassIsTriedAgainAndARefusalIsQuotedWithoutTheToken) {
  put_file("token", "hush");
  replies_ = {Error(ETIME), sts_error(400, "Throttling"), from_sts("WEB")};
  EXPECT_EQ(must(find("", web_identity_)).key_id, "WEB");
  replies_.assign(3, HttpReply{503});
  EXPECT_EQ(find("", web_identity_).code(), EAGAIN);
  replies_ = {HttpReply{200, {}, from_sts("CUT").body.substr(0, 120)}};
  EXPECT_EQ(find("", web_identity_).code(), EAGAIN);
  replies_ = {sts_error(400, "InvalidIdentityToken", "hush is bad")};
  const Error refusal = find("", web_identity_).error();
  EXPECT_EQ(refusal.code(), EACCES);
  EXPECT_EQ(refusal.message(),
            "cannot assume role a:b: 127.0.0.1:1 answered 400 InvalidIdentityToken (... is bad)");
}

TEST_F(TemporaryKeys, AWrongClockGivesWayToTheServices) {
  replies_ = {HttpReply{403, {{"date", "Wed, 15 Nov 2023 10:00:00 GMT"}}}, from_sts("ROLE")};
  must(find("[default]\nrole_arn = r\nsource_profile = default\n" + keys_));
  EXPECT_EQ(sent_.at(1).headers["x-amz-date"], "20231115T100000Z");
}

}  // namespace
}  // namespace bigdir::s3
