#pragma once

#include "engine/backend/s3/credentials.h"
#include "engine/backend/s3/http.h"

namespace bigdir::s3 {

// A role to assume, and the STS to ask for it.
struct Role {
  std::string endpoint;
  std::string region;
  std::string arn;
  // These may be empty.
  std::string session_name;
  std::string external_id;
  std::string duration_seconds;
};

// Asks the services that hand out temporary credentials. Each request is tried a few times, and
// EAGAIN says that the service may yet recover. Errors hold no secret.
class CredentialServices {
 public:
  CredentialServices(Http& http, Environment& environment)
      : http_(http), environment_(environment) {}

  Result<Credentials> assume_role(const Role& role, const Credentials& caller);
  Result<Credentials> assume_role_with_web_identity(const Role& role, const std::string& token);
  // The agent of ECS, or of EKS Pod Identity. `authorization` may be empty.
  Result<Credentials> of_container(const std::string& url, const std::string& authorization);
  // By version 2 of the metadata service, which takes a session token.
  Result<Credentials> of_instance(const std::string& endpoint);

 private:
  // `caller` signs, unless it has no key. Its token is kept out of errors in any case.
  Result<Credentials> ask_sts(const Role& role, std::string form, const Credentials& caller);
  // For an agent on this machine. Returns the body.
  Result<std::string> ask_agent(std::string method, const std::string& url, Headers headers);
  Result<HttpReply> send(HttpRequest request, Duration limit);

  Http& http_;
  Environment& environment_;
};

}  // namespace bigdir::s3
