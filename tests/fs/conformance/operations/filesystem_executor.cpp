#include <unistd.h>

#include "fs/conformance/operations/executors.h"
#include "fs/conformance/operations/files.h"

namespace bigdir::test {
namespace {

// One operation, with the holds that it takes on the way.
class FilesystemCall {
 public:
  FilesystemCall(Filesystem& fs, const Operation& operation) : fs_(fs), op_(operation) {}
  ~FilesystemCall() {
    for (const Ino ino : held_) fs_.forget(ino, 1);
  }

  Result<std::string> run() {
    if (op_.verb <= Verb::kRename) {
      TRY(change_names());
      return std::string();
    }
    const Attr target = TRY(resolve(op_.path));
    if (op_.verb > Verb::kSync) return inspect(target);
    TRY(change_inode(target));
    return std::string();
  }

 private:
  struct Place {
    Ino dir;
    std::string_view name;
  };

  Result<Attr> hold(Result<Attr> attr) {
    if (attr.ok()) held_.push_back(attr->ino);
    return attr;
  }

  Result<Place> place_of(std::string_view path) {
    const size_t slash = path.rfind('/');
    if (slash == std::string_view::npos) return Place{kRootIno, path};
    const Attr dir = TRY(resolve(path.substr(0, slash)));
    if (!dir.is_directory()) return Error(ENOTDIR);
    return Place{dir.ino, path.substr(slash + 1)};
  }

  Result<Attr> resolve(std::string_view path) {
    if (path.empty()) return fs_.get_attr(kRootIno);
    const Place place = TRY(place_of(path));
    return hold(fs_.lookup(place.dir, place.name));
  }

  // Stands in for open(2).
  static Result<Ino> file_of(const Attr& target) {
    if (S_ISREG(target.mode)) return target.ino;
    return Error(target.is_directory() ? EISDIR : EINVAL);
  }

  template <class T>
  static Status status_of(const Result<T>& result) {
    return result.ok() ? Status() : result.error();
  }

  Status change_names() {
    if (op_.verb == Verb::kLink) {
      const Ino file = TRY(resolve(op_.path)).ino;
      const Place to = TRY(place_of(op_.other));
      return status_of(hold(fs_.link(file, to.dir, to.name)));
    }
    const auto [dir, name] = TRY(place_of(op_.path));
    const Caller caller{geteuid(), getegid(), op_.umask};
    switch (op_.verb) {
      case Verb::kMake:
        if (op_.unnamed) {
          const CreatedFile made =
              TRY(fs_.create_unnamed(caller, dir, op_.mode, O_TMPFILE | O_RDWR));
          held_.push_back(made.attr.ino);
          return status_of(hold(fs_.link(made.attr.ino, dir, name)));
        }
        return status_of(
            hold(fs_.make(caller, dir, name, {.mode = op_.mode, .symlink_target = op_.bytes})));
      case Verb::kUnlink:
        return fs_.unlink(dir, name);
      case Verb::kRmdir:
        return fs_.rmdir(dir, name);
      default:
        const Place to = TRY(place_of(op_.other));
        if (op_.whiteout) {
          return fs_.rename_with_whiteout(caller, dir, name, to.dir, to.name, op_.rename_mode);
        }
        return fs_.rename(dir, name, to.dir, to.name, op_.rename_mode);
    }
  }

  Status change_inode(const Attr& target) {
    const auto set = [&](const AttrChange& change) {
      return status_of(fs_.set_attr(target.ino, change));
    };
    switch (op_.verb) {
      case Verb::kWrite: {
        const Ino file = TRY(file_of(target));
        const size_t written = TRY(write_file(fs_, file, op_.offset, op_.bytes));
        return written == op_.bytes.size() ? Status() : Error(EMSGSIZE);
      }
      case Verb::kCopy: {
        const Ino file = TRY(file_of(target));
        const Attr source = TRY(resolve(op_.other));
        return status_of(
            copy_file(fs_, TRY(file_of(source)), file, {op_.other_offset, op_.offset, op_.length}));
      }
      case Verb::kTruncate:
        TRY(file_of(target));
        return set({.size = op_.length});
      case Verb::kFallocate:
        return fallocate_file(fs_, TRY(file_of(target)), static_cast<int>(op_.mode), op_.offset,
                              op_.length);
      case Verb::kChmod:
        return set({.mode = target.is_directory() ? op_.mode : op_.mode & ~S_ISGID});
      case Verb::kChown:
        return set({.uid = op_.uid, .gid = op_.gid});
      case Verb::kSetTimes:
        return set({.atime = op_.atime, .mtime = op_.mtime});
      case Verb::kSetXattr:
        return fs_.set_xattr(target.ino, op_.other, op_.bytes, op_.xattr_mode);
      case Verb::kRemoveXattr:
        return fs_.remove_xattr(target.ino, op_.other);
      default:
        if (target.is_directory()) return TRY(fs_.open_dir(target.ino))->sync();
        return sync_file(fs_, TRY(file_of(target)));
    }
  }

  Result<std::string> inspect(const Attr& target) {
    switch (op_.verb) {
      case Verb::kStat:
        return describe(target, op_.precision);
      case Verb::kList:
        return join_names(TRY(names_in(fs_, target.ino)));
      case Verb::kRead:
        return read_file(fs_, TRY(file_of(target)), op_.offset, op_.length);
      case Verb::kReadLink:
        return fs_.read_link(target.ino);
      case Verb::kGetXattr:
        return fs_.get_xattr(target.ino, op_.other);
      default:
        return join_names(TRY(fs_.list_xattrs(target.ino)));
    }
  }

  Filesystem& fs_;
  const Operation& op_;
  std::vector<Ino> held_;
};

}  // namespace

Result<std::string> FilesystemExecutor::run(const Operation& operation) {
  return FilesystemCall(fs_, operation).run();
}

}  // namespace bigdir::test
