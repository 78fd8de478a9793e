#pragma once

#include "base/result.h"
#include "fs/volume/clone/merge_report.h"

// What passes through an inbox. docs/internals/clones.md has the bytes.

namespace bigdir {
class Cipher;
}

namespace bigdir::cloning {

// The message that tells a mounted writer that listing the inbox is worth its cost.
inline constexpr char kBell[] = "bell";
inline constexpr std::string_view kRequestSuffix = ".request";
inline constexpr std::string_view kReplySuffix = ".reply";

// To serve one twice does no harm.
struct Request {
  enum class Kind : uint8_t { kPin, kMerge, kRelease };

  Kind kind{};
  uint64_t pin = 0;
  std::string clone;     // As `refer_to` gives it.
  std::string snapshot;  // For kPin.
  uint64_t state = 0;    // For kMerge, as `state_digest` gives it.
  Prefer prefer{};
};

// It is sent only once what it tells of is durable.
struct Reply {
  std::string superblock;  // For kPin.
  MergeReport report;      // For kMerge.
};

// The pin and a random number. Both the request and its reply are named so.
std::string new_stem(const Request& request, uint64_t random);
bool is_about(std::string_view name, uint64_t pin);

// With a cipher, a message is sealed together with its name.
struct Seal {
  Cipher* cipher;
  std::string_view name;
};

std::string encode(const Request& request, Seal seal);
std::string encode(const Result<Reply>& reply, Seal seal);
Result<Request> decode_request(std::string_view message, Seal seal);
Result<Reply> decode_reply(std::string_view message, Seal seal);

}  // namespace bigdir::cloning
