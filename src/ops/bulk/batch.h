#pragma once

#include <functional>

#include "ops/bulk/member.h"

// Serialises a stream of members into batches, for another thread or process.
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
  // Flushes periodically, even an empty batch, to learn whether the receiver has failed.
  Status poll() override;
  void report(std::string_view path, const Error& error) override;
  Status flush();

 private:
  Status flush_if_full();

  const Deliver deliver_;
  std::string batch_;
  Duration flushed_at_ = Environment::system().uptime();
};

// Decodes a batch, which may be untrusted, into calls on `sink` and `problems`.
Status replay(std::string_view batch, MemberSink& sink, Problems& problems);

// Puts `members` to `ask`, which is an Import::find_unchanged, in as many batches as they take.
Result<std::vector<bool>> find_unchanged(
    std::span<const Member> members,
    absl::FunctionRef<Result<std::vector<bool>>(std::string_view batch)> ask);

}  // namespace bigdir::ops
