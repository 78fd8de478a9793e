#include "client/cli/interruption.h"
#include "client/cli/report_format.h"
#include "client/cli/verbs.h"
#include "fs/source/volumes.h"

namespace bigdir::cli {
namespace {

class Salvage final : public Verb {
 public:
  Syntax syntax() override {
    return {.name = "salvage",
            .summary = "Copy what can be read of a damaged volume to a new one",
            .parameters = {{"VOLUME", &volume_, "The damaged volume, which is only read"},
                           {"NEW", &new_, "The volume to make"},
                           {"--json", &json_, "Print one JSON object"}},
            .notes =
                "Lists what was lost. Lost bytes read as zeros, and files that have lost their\n"
                "names go in /lost+found. Snapshots are not copied. Exits with 0 if nothing was\n"
                "lost, 4 if something was, 8 if the copy failed, and 16 for bad usage.",
            .example = "bigdir salvage data.bigdir rescued.bigdir",
            .exit_codes = kFsckExitCodes};
  }

  Result<int> run(const Console& console) override {
    const Interruption interruption;
    const auto backend = TRY(open_backend(TRY(parse_source(volume_)), {}, OpenMode::kRead));
    const Source target = TRY(parse_source(new_));
    TRY(create_source(target, {}));
    const Result<Report> report = copy(*backend, target, console);
    if (!report.ok()) {
      // A partial copy could be mistaken for all that can be saved.
      remove_source(target);
      return report.error();
    }
    return print_report(console, *report, new_, json_);
  }

 private:
  static Result<Report> copy(Backend& backend, const Source& target, const Console& console) {
    const std::unique_ptr<Filesystem> fs = TRY(open_source(target, {.xattrs = true})).fs;
    Progress progress(console);
    Result<Report> report =
        salvage_volume(backend, *fs, std::bind_front(show_inode_progress, &progress));
    const Status closed = fs->close();
    return closed.ok() || !report.ok() ? std::move(report) : closed.error();
  }

  std::string volume_;
  std::string new_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Verb> salvage_verb() { return std::make_unique<Salvage>(); }

}  // namespace bigdir::cli
