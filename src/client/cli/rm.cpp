#include "client/cli/interruption.h"
#include "client/cli/job.h"
#include "client/cli/verbs.h"

namespace bigdir::cli {
namespace {

class RemoveVerb final : public Verb {
 public:
  Syntax syntax() override {
    return {.name = "rm",
            .summary = "Remove files, or whole trees at once",
            .parameters = {{"PLACE", &places_, kPlaceHelp},
                           {"-r,-R,--recursive", &is_recursive_, "Remove directories too"},
                           {"-f,--force", &ignores_missing_, "Do not mind what is not there"},
                           volume_options_parameter(options_)},
            .notes =
                "A tree goes whole or not at all, in a time that does not depend on how many\n"
                "files it holds. A mount frees the space in the background. In a VOLUME that is\n"
                "not mounted, the next mount or 'bigdir compact' does.",
            .example = "bigdir rm -r data.bigdir:/images/old"};
  }

  Result<int> run(const Console& console) override {
    return Job::run(console, PlaceUse::kChange, options_, [&](Job& job) -> Status {
      TRY(job.for_each(places_, LastLink::kName,
                       [&](const std::string&, OpenPlace& open) { return remove(open); }));
      TRY(job.places().close());
      if (leaves_space_) job.warn("removed; the next mount or 'bigdir compact' frees the space");
      return {};
    });
  }

 private:
  Status remove(OpenPlace& open) {
    const Result<Freed> freed =
        open.place->remove(is_recursive_ ? Reach::kTree : Reach::kOne, Interruption::check);
    if (freed.code() == ENOENT && ignores_missing_) return {};
    if (freed.code() == EISDIR) return Error(EISDIR, "it is a directory, which takes -r");
    leaves_space_ |= TRY(freed) == Freed::kLater && !open.is_mounted();
    return {};
  }

  std::vector<std::string> places_;
  std::vector<std::string> options_;
  bool is_recursive_ = false;
  bool ignores_missing_ = false;
  bool leaves_space_ = false;
};

}  // namespace

std::unique_ptr<Verb> rm_verb() { return std::make_unique<RemoveVerb>(); }

}  // namespace bigdir::cli
