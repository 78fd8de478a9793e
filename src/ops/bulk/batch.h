#pragma once

#include <functional>

#include "ops/bulk/member.h"

// A stream of members as bytes, to cross to another thread or process in large pieces.
namespace bigdir::ops {

void append_problem(std::string& batch, std::string_view path, const Error& error);

class BatchWriter final : public MemberSink, public Problems {
 public:
  // May swap the batch for any other string, whose memory is then reused.
  using Deliver = std::function<Status(std::string& batch)>;

  explicit BatchWriter(Deliver deliver) : deliver_(std::move(deliver)) {}

  Status add(const Member& member) override;
  Status write(uint64_t offset, std::string_view bytes) override;
  Status end_contents(std::optional<uint64_t> size) override;
  // Delivers what has waited for long, even if that is nothing: the receiver may have failed.
  Status pulse() override;
  void report(std::string_view path, const Error& error) override;
  Status flush();

 private:
  Status flush_if_full();

  const Deliver deliver_;
  std::string batch_;
  Duration flushed_at_ = Environment::system().uptime();
};

// Makes the calls that a batch records. The bytes may be hostile.
Status replay(std::string_view batch, MemberSink& sink, Problems& problems);

}  // namespace bigdir::ops
