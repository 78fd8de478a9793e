#include "client/cli/report_format.h"
#include "client/cli/verbs.h"
#include "fs/source/volumes.h"

namespace bigdir::cli {
namespace {

class Check final : public Verb {
 public:
  Syntax syntax() override {
    return {.name = "check",
            .summary = "Verify all that a volume holds",
            .parameters = {{"VOLUME", &volume_, "A volume that is not mounted for writing"},
                           {"--json", &json_, "Print one JSON object"}},
            .notes =
                "Reads everything, snapshots too, and changes nothing. It names the paths that\n"
                "damage affects. Exits as fsck does: 0 if the volume is sound, 4 if it is\n"
                "damaged, 8 if it could not be checked, and 16 for bad usage.",
            .example = "bigdir check data.bigdir",
            .exit_codes = kFsckExitCodes};
  }

  Result<int> run(const Console& console) override {
    Result<Report> report = check(console);
    // A damaged superblock prevents the check, but is reported like any other damage.
    if (report.is(Error::kDamage)) {
      report = Report{.problem_count = 1, .problems = {{.message = report.error().message()}}};
    }
    if (!report.ok()) return report.error();
    return print_report(console, *report, volume_, json_);
  }

 private:
  Result<Report> check(const Console& console) const {
    const auto backend = TRY(open_backend(TRY(parse_source(volume_)), {}, OpenMode::kRead));
    Progress progress(console);
    return check_volume(*backend, std::bind_front(show_inode_progress, &progress));
  }

  std::string volume_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Verb> check_verb() { return std::make_unique<Check>(); }

}  // namespace bigdir::cli
