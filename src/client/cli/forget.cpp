#include "client/cli/live_mount.h"
#include "client/cli/verbs.h"

namespace bigdir::cli {
namespace {

class Forget final : public Verb {
 public:
  Syntax syntax() override {
    return {.name = "forget",
            .summary = "Drop what a mounted directory has cached",
            .parameters = {{"PATH", &path_, "A path in the mount, which need not exist yet"}},
            .notes = "Changes made elsewhere, at and below PATH, show as soon as this returns.",
            .example = "bigdir forget fast/results"};
  }

  Result<int> run(const Console& /*console*/) override {
    const LiveMount mount = TRY(LiveMount::find(path_));
    TRY(mount.call({"forget", mount.inner_path()}, [](std::span<const std::string>) {}));
    return kExitSuccess;
  }

 private:
  std::string path_;
};

}  // namespace

std::unique_ptr<Verb> forget_verb() { return std::make_unique<Forget>(); }

}  // namespace bigdir::cli
