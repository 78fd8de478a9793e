#pragma once

#include <optional>
#include <string>

#include "base/environment.h"
#include "base/result.h"

namespace bigdir::s3 {

struct Credentials {
  std::string key_id;  // Empty for none: requests then go unsigned.
  std::string secret;
  std::string token;
  std::optional<Time> expires;
  // Where they came from, for messages.
  std::string origin;
};

// Refuses those that are incomplete, or cannot go into a header.
Result<Credentials> checked(Credentials keys);

// The forms of ISO 8601 and RFC 3339 that programs print. Without a zone it is UTC.
std::optional<Time> parse_expiration(const std::string& text);

// A credential_process prints a Version and a SessionToken, and a service sends a Token.
enum class JsonFrom : uint8_t { kProcess, kService };
// Errors quote nothing of the text.
Result<Credentials> credentials_in_json(const std::string& text, JsonFrom from,
                                        const std::string& origin);

// Runs `command`, with no shell, and reads the JSON that it prints. Errors quote neither, since
// they may hold secrets. Only `check_interrupt` ends the wait.
Result<Credentials> run_credential_process(const std::string& command, const std::string& origin);

}  // namespace bigdir::s3
