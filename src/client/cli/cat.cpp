#include "client/cli/job.h"

namespace bigdir::cli {
namespace {

class ContentsPrinter final : public ops::MemberSink {
 public:
  explicit ContentsPrinter(Job& job) : job_(job) {}

  Status add(const ops::Member& member) override {
    if (member.attr.is_directory()) return Error(EISDIR);
    if (!S_ISREG(member.attr.mode)) return Error(EINVAL, "not a regular file");
    return job_.print_bytes(member.contents);
  }

  Status write(uint64_t offset, std::string_view bytes) override {
    TRY(ops::write_zeros(offset - printed_, [&](auto zeros) { return job_.print_bytes(zeros); }));
    printed_ = offset + bytes.size();
    return job_.print_bytes(bytes);
  }

  Status end_contents(std::optional<uint64_t> size) override {
    return write(size.value_or(printed_), "");
  }

  Status poll() override { return Interruption::check(); }

 private:
  Job& job_;
  uint64_t printed_ = 0;
};

}  // namespace

Status cat_verb(Invocation& call) {
  std::vector<std::string> places;
  TRY(call.parse({.parameters = {{"PLACE", &places, kPlaceHelp}, call.volume_options()},
                  .notes = "A symbolic link in a VOLUME is followed within that volume.",
                  .example = "bigdir cat data.bigdir:/images/labels.csv"}));
  return Job::run(call, PlaceUse::kRead, [&](Job& job) {
    return job.for_each(places, LastLink::kFollow, [&](const std::string&, OpenPlace& open) {
      ContentsPrinter printer(job);
      return open.place->walk({.wanted = ops::Wanted::kContents, .max_depth = 0}, printer, job);
    });
  });
}

}  // namespace bigdir::cli
