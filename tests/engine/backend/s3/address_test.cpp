#include "engine/backend/s3/address.h"

#include <gtest/gtest.h>

#include "engine/backend/s3/signature.h"
#include "support/expect.h"

namespace bigdir::s3 {
namespace {

using test::must;

std::string url_of(const Service& service, const std::string& bucket) {
  return must(bucket_url(service, bucket)).text();
}

TEST(Address, HasOneSpelling) {
  EXPECT_EQ(must(parse_address("s3://b")).text(), "s3://b");
  EXPECT_EQ(must(parse_address("s3://b/")).prefix, "");
  EXPECT_EQ(must(parse_address("s3://b//data/sets/")).text(), "s3://b/data/sets");
  EXPECT_EQ(must(parse_address("s3://b/data")).prefix, "data/");
}

TEST(Address, MistakesAreRefused) {
  for (const char* text : {"s3://", "s3:///p", "s3://host:9000/b", "s3://b/../c", "s3://b/a\nb",
                           "s3://../p", "s3://b?x=1"}) {
    EXPECT_EQ(parse_address(text).code(), EINVAL) << text;
  }
  for (const char* endpoint :
       {"localhost:9000", "ftp://host", "http://", "http://a b", "http:///s3", "http:/host",
        "http://host?a", "http://host/#a", "http://user@host", "http://host:99999",
        "http://[fe80::1%25eth0]"}) {
    EXPECT_EQ(bucket_url({.endpoint = endpoint}, "b").code(), EINVAL) << endpoint;
  }
  EXPECT_EQ(bucket_url({.region = "evil.example/"}, "b").code(), EINVAL);
}

TEST(Address, ARefusalDoesNotRepeatAPassword) {
  EXPECT_EQ(parse_address("s3://key:hush@b/p").error().message().find("hush"), std::string::npos);
  EXPECT_EQ(
      bucket_url({.endpoint = "http://key:hush@localhost"}, "b").error().message().find("hush"),
      std::string::npos);
}

TEST(Address, AwsNamesTheBucketInTheHostWhereItCan) {
  EXPECT_EQ(url_of({}, "data"), "https://data.s3.us-east-1.amazonaws.com");
  EXPECT_EQ(url_of({.region = "cn-north-1"}, "data"),
            "https://data.s3.cn-north-1.amazonaws.com.cn");
  EXPECT_EQ(url_of({.region = "eusc-de-east-1"}, "data"),
            "https://data.s3.eusc-de-east-1.amazonaws.eu");
  EXPECT_EQ(url_of({.uses_fips = true, .uses_dualstack = true}, "data"),
            "https://data.s3-fips.dualstack.us-east-1.amazonaws.com");
  EXPECT_EQ(url_of({.region = "eu-west-1"}, "a.b"), "https://s3.eu-west-1.amazonaws.com/a.b");
  EXPECT_EQ(url_of({.addressing = Addressing::kPath}, "data"),
            "https://s3.us-east-1.amazonaws.com/data");
}

TEST(Address, OtherServicesNameItInThePathUnlessTold) {
  EXPECT_EQ(url_of({.endpoint = "http://[::1]:9000/"}, "data"), "http://[::1]:9000/data");
  EXPECT_EQ(url_of({.endpoint = "http://my_host:80//a%2f/./b"}, "data"),
            "http://my_host:80/a%2f/./b/data");
  EXPECT_EQ(url_of({.endpoint = "HTTPS://localhost/s3/"}, "data"), "https://localhost/s3/data");
  EXPECT_EQ(url_of({.endpoint = "http://localhost:1", .addressing = Addressing::kVirtual}, "data"),
            "http://data.localhost:1");
}

TEST(Address, KeysAreEncodedAsSignaturesRequire) {
  EXPECT_EQ(encode_path("a/%2F +é-._~*"), "a/%252F%20%2B%C3%A9-._~%2A");
  EXPECT_EQ(encode_parameter("a/b"), "a%2Fb");
  EXPECT_EQ(encode_parameter(""), "");
}

// The expected signatures were computed by botocore.
TEST(Signature, AgreesWithAnotherImplementation) {
  const auto authorization = [](HttpRequest request, const char* token) {
    sign(request, sha256(request.body), {"key", "secret", token}, "eu-west-1", {1'700'000'000});
    return request.headers["authorization"];
  };
  const std::string start = "AWS4-HMAC-SHA256 Credential=key/20231114/eu-west-1/s3/aws4_request, ";
  EXPECT_EQ(authorization({"PUT",
                           {"http", "127.0.0.1:9000", encode_path("/b/café a+b/bigdir.root")},
                           {{"if-none-match", "*"}},
                           "hello"},
                          "token/+="),
            start +
                "SignedHeaders=host;if-none-match;x-amz-content-sha256;x-amz-date;"
                "x-amz-security-token, "
                "Signature=2d4b130a9ebd88a1324175985ed123ac4149b9cd9da508caaf1926034dc05342");
  const std::string query =
      "continuation-token=" + encode_parameter("a/b=") + "&list-type=2&prefix=p%2F";
  EXPECT_EQ(authorization({"GET", {"http", "b.localhost", "/", query}}, ""),
            start +
                "SignedHeaders=host;x-amz-content-sha256;x-amz-date, "
                "Signature=694b779bb7d7aaef327907ac0bcc4aef30d26d9eb3aac09687de636955528448");
}

// The expected signature was computed by curl's --aws-sigv4.
TEST(Signature, ARequestWithGooglesHeadersHasNoneOfAwss) {
  HttpRequest request{
      "PUT", {"http", "127.0.0.1:9000", "/b/k"}, {{"x-goog-if-generation-match", "0"}}, "hello"};
  sign(request, sha256(request.body), {"key", "secret"}, "auto", {1'700'000'000});
  EXPECT_EQ(request.headers["authorization"],
            "GOOG4-HMAC-SHA256 Credential=key/20231114/auto/storage/goog4_request, "
            "SignedHeaders=host;x-goog-content-sha256;x-goog-date;x-goog-if-generation-match, "
            "Signature=08771f6206dacd8726ca772d3031c00dc6880210ea0cecedc5d0a80e8ac9e423");
}

TEST(Signature, AChecksumIsInBase64) {
  EXPECT_EQ(content_md5("hello"), "XUFAKrxLKna5cZ2REBfFkg==");
}

}  // namespace
}  // namespace bigdir::s3
