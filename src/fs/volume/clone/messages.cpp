#include "fs/volume/clone/messages.h"

#include <fmt/core.h>

#include "base/codec.h"
#include "base/hash.h"
#include "base/units.h"
#include "engine/segment/cipher.h"
#include "engine/superblock.h"

namespace bigdir::cloning {
namespace {

constexpr uint64_t kMessageVersion = 1;

class MessageBuilder {
 public:
  MessageBuilder() { number(kMessageVersion); }

  MessageBuilder& number(uint64_t value) {
    Encoder<kMaxNumberBytes> out;
    out.number(value);
    bytes_.append(out.view());
    return *this;
  }

  MessageBuilder& text(std::string_view value) {
    number(value.size()).bytes_.append(value);
    return *this;
  }

  std::string finish(Seal seal) const {
    if (seal.cipher != nullptr) return seal.cipher->seal(bytes_, seal.name);
    Encoder<sizeof(uint64_t)> sum;
    sum.fixed(checksum(bytes_), sizeof(uint64_t));
    return std::string(bytes_).append(sum.view());
  }

 private:
  std::string bytes_;
};

Error bad_message() { return damaged("message in the inbox, or one from a newer bigdir"); }

// Without its version.
Result<std::string> body_of(std::string_view message, Seal seal) {
  std::string body;
  if (seal.cipher == nullptr) {
    Decoder in(message);
    body = in.bytes(message.size() - sizeof(uint64_t));
    if (!checksum_matches(body, in.fixed(sizeof(uint64_t))) || !in.done()) return bad_message();
  } else if (!seal.cipher->open(message, seal.name, body)) {
    return bad_message();
  }
  Decoder in(body);
  if (in.number() != kMessageVersion) return bad_message();
  return std::string(in.rest());
}

std::string take_text(Decoder& in) { return std::string(in.bytes(in.number())); }

}  // namespace

std::string new_stem(const Request& request, uint64_t random) {
  return fmt::format("{:016x}-{:016x}", request.pin, random);
}

bool is_about(std::string_view name, uint64_t pin) {
  return name.starts_with(fmt::format("{:016x}-", pin));
}

std::string encode(const Request& request, Seal seal) {
  MessageBuilder out;
  out.number(raw(request.kind)).number(request.pin).text(request.clone).text(request.snapshot);
  return out.number(request.state).number(raw(request.prefer)).finish(seal);
}

Result<Request> decode_request(std::string_view message, Seal seal) {
  const std::string body = TRY(body_of(message, seal));
  Decoder in(body);
  const Request request{
      Request::Kind{in.number<uint8_t>()}, in.number(), take_text(in), take_text(in), in.number(),
      Prefer{in.number<uint8_t>()}};
  if (!in.done() || request.kind > Request::Kind::kRelease || request.prefer > Prefer::kVolume ||
      request.clone.size() > kMaxLocationBytes) {
    return bad_message();
  }
  return request;
}

std::string encode(const Result<Reply>& reply, Seal seal) {
  MessageBuilder out;
  if (!reply.ok()) return out.number(reply.code()).text(reply.error().message()).finish(seal);
  const MergeReport& report = reply->report;
  out.number(0).text(reply->superblock);
  out.number(report.is_applied ? 1 : 0).number(report.was_applied_before ? 1 : 0);
  out.number(report.changes).number(report.conflict_count);
  for (const std::string& path : report.conflicts) out.text(path);
  return out.finish(seal);
}

Result<Reply> decode_reply(std::string_view message, Seal seal) {
  const std::string body = TRY(body_of(message, seal));
  Decoder in(body);
  if (const int code = in.number<uint16_t>(); code != 0) return Error(code, take_text(in));
  Reply reply{take_text(in),
              {.is_applied = in.number() != 0,
               .was_applied_before = in.number() != 0,
               .changes = in.number(),
               .conflict_count = in.number()}};
  while (in.remaining() > 0) reply.report.conflicts.push_back(take_text(in));
  return in.done() ? Result<Reply>(reply) : bad_message();
}

}  // namespace bigdir::cloning
