#include "client/cli/verbs.h"
#include "fs/source/source.h"

namespace bigdir::cli {
namespace {

class Create final : public Verb {
 public:
  Syntax syntax() override {
    return {
        .name = "create",
        .summary = "Make an empty volume",
        .parameters = {{"VOLUME", &volume_, "The file to make, or s3://BUCKET/PREFIX"},
                       {"--size", &size_, "The most that it may grow to", "CAP"},
                       {"--compress", &compress_, "Store what can be compressed in less space"}},
        .notes =
            "The file starts small, and grows and shrinks with its contents. An existing\n"
            "file is never overwritten.",
        .example = "bigdir create data.bigdir --size 50G"};
  }

  Result<int> run(const Console& /*console*/) override {
    const Source source = TRY(parse_source(volume_));
    SourceOptions options{.compress = compress_};
    if (size_) TRY(apply_source_option(options, SourceKind::kVolume, "size=" + *size_));
    TRY(create_source(source, options));
    return kExitSuccess;
  }

 private:
  std::string volume_;
  std::optional<std::string> size_;
  bool compress_ = false;
};

}  // namespace

std::unique_ptr<Verb> create_verb() { return std::make_unique<Create>(); }

}  // namespace bigdir::cli
