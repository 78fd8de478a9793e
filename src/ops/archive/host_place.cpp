#include "ops/archive/host_place.h"

#include <fcntl.h>

#include "ops/archive/host_file.h"

namespace bigdir::ops {
namespace {

class CancellingSink final : public MemberSink {
 public:
  explicit CancellingSink(CheckCancelled check_cancelled) : check_cancelled_(check_cancelled) {}

  Status add(const Member& /*member*/) override { return {}; }
  Status poll() override { return check_cancelled_(); }

 private:
  const CheckCancelled check_cancelled_;
};

class HostPlace final : public Place {
 public:
  HostPlace(std::string anchor, std::string path, Sent sent)
      : anchor_(std::move(anchor)),
        must_be_directory_(path.ends_with('/')),
        name_(must_be_directory_ ? path.substr(0, path.size() - 1) : std::move(path)),
        sent_(sent) {}

  Status walk(const Query& query, MemberSink& sink, Problems& problems) override {
    return walk_host_tree(TRY(find()).anchor, name_, query, sent_, sink, problems);
  }

  Result<std::unique_ptr<Import>> begin_import(const ImportRules& /*rules*/,
                                               Problems& /*problems*/) override {
    return Error(ENOTSUP, "it is in a mounted directory, which cp, tar and rsync write to");
  }

  Result<Freed> remove(Reach reach, CheckCancelled check_cancelled, Problems& problems) override {
    Top top = TRY(find());
    if (name_ == ".") return unremovable_place();
    if (reach == Reach::kOne && top.is_directory) return Error(EISDIR);
    CancellingSink sink(check_cancelled);
    const Query query{.max_depth = reach == Reach::kTree ? UINT32_MAX : 0, .deletes = true};
    TRY(walk_host_tree(std::move(top.anchor), name_, query, Sent::kNothing, sink, problems));
    return Freed::kNow;
  }

 private:
  struct Top {
    UniqueFd anchor;
    bool is_directory;
  };

  Result<Top> find() const {
    UniqueFd anchor(::open(anchor_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!anchor.valid()) return Error(errno);
    HostMember top;
    TRY(top.stat(anchor.get(), name_));
    if (must_be_directory_ && !top.attr.is_directory()) return Error(ENOTDIR);
    return Top{std::move(anchor), top.attr.is_directory()};
  }

  const std::string anchor_;
  const bool must_be_directory_;
  const std::string name_;
  const Sent sent_;
};

}  // namespace

std::unique_ptr<Place> host_place(std::string anchor, std::string path, Sent sent) {
  return std::make_unique<HostPlace>(std::move(anchor), std::move(path), sent);
}

}  // namespace bigdir::ops
