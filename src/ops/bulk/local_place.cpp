#include "ops/bulk/batch.h"
#include "ops/bulk/importer.h"
#include "ops/bulk/place.h"
#include "ops/bulk/walk.h"

namespace bigdir::ops {
namespace {

class LocalImport final : public Import {
 public:
  LocalImport(std::unique_ptr<Importer> importer, Problems& problems, Front& front)
      : importer_(std::move(importer)), problems_(problems), front_(front) {}

  Status take(std::string_view batch) override {
    Status taken = replay(batch, *importer_, problems_);
    front_.settle();
    return taken;
  }
  Status finish() override { return importer_->finish(); }
  Tally tally() const override { return importer_->tally(); }

 private:
  const std::unique_ptr<Importer> importer_;
  Problems& problems_;
  Front& front_;
};

class LocalPlace final : public Place {
 public:
  LocalPlace(const Paths& paths, std::string path, LastLink last_link, Front& front)
      : paths_(paths), path_(std::move(path)), last_link_(last_link), front_(front) {}

  Status walk(const Query& query, MemberSink& sink, Problems& problems) override {
    front_.write_back();
    return ops::walk(paths_, TRY(paths_.find(path_, last_link_)), query, sink, problems, front_);
  }

  Result<std::unique_ptr<Import>> begin_import(uint32_t umask, Problems& problems) override {
    auto importer = TRY(Importer::start(paths_, path_, umask, problems, front_));
    return std::make_unique<LocalImport>(std::move(importer), problems, front_);
  }

  Result<Freed> remove(Reach reach, CheckWanted check_wanted) override {
    const Located place = TRY(paths_.find(path_, LastLink::kName));
    if (place.name.empty()) {
      return Error(EINVAL, "a root, '.' or '..' cannot be removed; 'find -delete' empties it");
    }
    if (reach == Reach::kOne && place.attr->is_directory()) return Error(EISDIR);
    Result<Freed> freed = remove_and_tell(paths_.bulk(), paths_.who(), place.dir, place.name, reach,
                                          front_, check_wanted, [](const Attr&) { return true; });
    front_.settle();
    return freed;
  }

 private:
  const Paths paths_;
  const std::string path_;
  const LastLink last_link_;
  Front& front_;
};

}  // namespace

std::unique_ptr<Place> local_place(const Paths& paths, std::string path, LastLink last_link,
                                   Front& front) {
  return std::make_unique<LocalPlace>(paths, std::move(path), last_link, front);
}

}  // namespace bigdir::ops
