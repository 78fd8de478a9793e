#include "ops/bulk/importer.h"
#include "ops/bulk/place.h"
#include "ops/bulk/walk.h"

namespace bigdir::ops {
namespace {

class LocalPlace final : public Place {
 public:
  LocalPlace(const Paths& paths, std::string path, LastLink last_link)
      : paths_(paths), path_(std::move(path)), last_link_(last_link) {}

  Status walk(const Query& query, MemberSink& sink, Problems& problems) override {
    return ops::walk(paths_, TRY(paths_.find(path_, last_link_)), query, sink, problems);
  }

  Result<std::unique_ptr<Import>> begin_import(const ImportRules& rules,
                                               Problems& problems) override {
    return TRY(Importer::start(paths_, path_, rules, problems));
  }

  Result<Freed> remove(Reach reach, CheckCancelled check_cancelled,
                       Problems& /*problems*/) override {
    const Located place = TRY(paths_.find(path_, LastLink::kName));
    if (place.name.empty()) return unremovable_place();
    if (reach == Reach::kOne && place.attr->is_directory()) return Error(EISDIR);
    return paths_.fs().remove(paths_.caller(), place.dir, place.name,
                              {.reach = reach, .check_cancelled = check_cancelled});
  }

  Status set_quota(const QuotaChange& change) override {
    return paths_.fs().set_quota(paths_.caller(), TRY(paths_.directory(path_)).ino, change);
  }

  Result<std::vector<QuotaReport>> list_quotas() override {
    return paths_.fs().list_quotas(paths_.caller(), TRY(paths_.directory(path_)).ino);
  }

 private:
  const Paths paths_;
  const std::string path_;
  const LastLink last_link_;
};

}  // namespace

std::unique_ptr<Place> local_place(const Paths& paths, std::string path, LastLink last_link) {
  return std::make_unique<LocalPlace>(paths, std::move(path), last_link);
}

}  // namespace bigdir::ops
