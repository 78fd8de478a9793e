#include "ops/bulk/batch.h"

#include <vector>

#include "ops/bulk/wire.h"

namespace bigdir::ops {
namespace {

constexpr size_t kBatchBytes = 128 * kKiB;
constexpr std::chrono::milliseconds kFlushInterval{100};

enum class Record : uint8_t { kMember, kData, kEnd, kProblem };

Attr take_attr(Decoder& in) {
  return {.ino = Ino{in.number()},
          .mode = in.number<uint32_t>(),
          .links = in.number<uint32_t>(),
          .uid = in.number<uint32_t>(),
          .gid = in.number<uint32_t>(),
          .device = in.number(),
          .size = in.number(),
          .blocks = in.number(),
          .atime = take_time(in),
          .mtime = take_time(in),
          .ctime = take_time(in)};
}

Error malformed_batch() { return {EPROTO, "a stream of files is malformed"}; }

Status replay_member(Decoder& in, MemberSink& sink) {
  Member member{.path = take_text(in),
                .attr = take_attr(in),
                .target = take_text(in),
                .link_to = take_text(in),
                .contents = take_text(in),
                .streamed = in.number() != 0,
                .depth = in.number<uint32_t>(),
                .actions = in.number(),
                .entries = in.number(),
                .inodes = in.number()};
  const bool is_sparse = in.number() != 0;
  std::vector<Xattr> xattrs;
  for (uint64_t left = in.number<uint16_t>(); left > 0 && in.ok(); --left) {
    xattrs.push_back({std::string(take_text(in)), std::string(take_text(in))});
  }
  std::vector<Extent> extents;
  for (uint64_t left = is_sparse ? in.number() : 0; left > 0 && in.ok(); --left) {
    extents.push_back({in.number(), in.number()});
  }
  member.xattrs = xattrs;
  if (is_sparse) member.extents = extents;
  return in.ok() ? sink.add(member) : malformed_batch();
}

Status replay_problem(Decoder& in, Problems& problems) {
  const std::string_view path = take_text(in);
  const Error error = take_error(in);
  if (!in.ok()) return malformed_batch();
  problems.report(path, error);
  return {};
}

Status replay_record(Decoder& in, MemberSink& sink, Problems& problems) {
  const Record record = take_enum(in, Record::kProblem);
  if (record == Record::kMember) return replay_member(in, sink);
  if (record == Record::kProblem) return replay_problem(in, problems);
  const uint64_t number = in.number();
  const std::string_view text = take_text(in);
  if (!in.ok()) return malformed_batch();
  if (record == Record::kData) return sink.write(number, text);
  return sink.end_contents(number <= kMaxFileBytes ? std::optional(number) : std::nullopt);
}

}  // namespace

void append_problem(std::string& batch, std::string_view path, const Error& error) {
  put_numbers(batch, Record::kProblem);
  put_text(batch, path);
  put_error(batch, error);
}

Status BatchWriter::add(const Member& member) {
  const Attr& attr = member.attr;
  put_numbers(batch_, Record::kMember);
  put_text(batch_, member.path);
  put_numbers(batch_, attr.ino, attr.mode, attr.links, attr.uid, attr.gid, attr.device, attr.size,
              attr.blocks);
  for (const Time time : {attr.atime, attr.mtime, attr.ctime}) put_time(batch_, time);
  for (const auto text : {member.target, member.link_to, member.contents}) put_text(batch_, text);
  put_numbers(batch_, member.streamed, member.depth, member.actions, member.entries, member.inodes,
              member.extents.has_value(), member.xattrs.size());
  for (const Xattr& xattr : member.xattrs) {
    put_text(batch_, xattr.name);
    put_text(batch_, xattr.value);
  }
  if (member.extents) {
    put_numbers(batch_, member.extents->size());
    for (const Extent& extent : *member.extents) put_numbers(batch_, extent.offset, extent.length);
  }
  return flush_if_full();
}

Status BatchWriter::write(uint64_t offset, std::string_view bytes) {
  put_numbers(batch_, Record::kData, offset);
  put_text(batch_, bytes);
  return flush_if_full();
}

Status BatchWriter::end_contents(std::optional<uint64_t> size) {
  put_numbers(batch_, Record::kEnd, size.value_or(UINT64_MAX));
  put_text(batch_, "");
  return flush_if_full();
}

Status BatchWriter::poll() {
  return Environment::system().uptime() - flushed_at_ < kFlushInterval ? flush_if_full() : flush();
}

void BatchWriter::report(std::string_view path, const Error& error) {
  append_problem(batch_, path, error);
}

Status BatchWriter::flush() {
  Status delivered = deliver_(batch_);
  batch_.clear();
  flushed_at_ = Environment::system().uptime();
  return delivered;
}

Status BatchWriter::flush_if_full() { return batch_.size() < kBatchBytes ? Status() : flush(); }

Status replay(std::string_view batch, MemberSink& sink, Problems& problems) {
  for (Decoder in(batch); !in.done();) TRY(replay_record(in, sink, problems));
  return {};
}

Result<std::vector<bool>> find_unchanged(
    std::span<const Member> members,
    absl::FunctionRef<Result<std::vector<bool>>(std::string_view batch)> ask) {
  std::vector<bool> answers;
  BatchWriter writer([&](std::string& batch) -> Status {
    const std::vector<bool> more = TRY(ask(batch));
    answers.insert(answers.end(), more.begin(), more.end());
    return {};
  });
  for (const Member& member : members) TRY(writer.add(member));
  TRY(writer.flush());
  if (answers.size() != members.size()) return Error(EPROTO);
  return answers;
}

}  // namespace bigdir::ops
