#include "fs/conformance/operations/executors.h"
#include "fs/conformance/operations/files.h"

namespace bigdir::test {
namespace {

template <class T>
std::optional<T> unless(T value, T omitted) {
  return value == omitted ? std::nullopt : std::optional(value);
}

// One operation, with the lookup counts that it takes on the way.
class FilesystemCall {
 public:
  FilesystemCall(Filesystem& fs, const Caller& caller, const Operation& operation)
      : fs_(fs), caller_(caller), op_(operation) {
    caller_.umask = op_.umask;
  }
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
    return hold(fs_.lookup(caller_, place.dir, place.name));
  }

  // Stands in for open(2).
  Result<Ino> file_of(const Attr& target, int flags = O_WRONLY) {
    if (!S_ISREG(target.mode)) return Error(target.is_directory() ? EISDIR : EINVAL);
    if (!caller_.is_checked) TRY(fs_.open(caller_, target.ino, flags));
    return target.ino;
  }

  template <class T>
  static Status status_of(const Result<T>& result) {
    return result.ok() ? Status() : result.error();
  }

  Status change_names() {
    if (op_.verb == Verb::kLink) {
      const Ino file = TRY(resolve(op_.path)).ino;
      const Place to = TRY(place_of(op_.other));
      return status_of(hold(fs_.link(caller_, file, {to.dir, to.name})));
    }
    const auto [dir, name] = TRY(place_of(op_.path));
    switch (op_.verb) {
      case Verb::kMake:
        if (op_.unnamed) {
          const CreatedFile made = TRY(fs_.create(caller_, {dir}, {op_.mode}, O_TMPFILE | O_RDWR));
          held_.push_back(made.attr.ino);
          return status_of(hold(fs_.link(caller_, made.attr.ino, {dir, name})));
        }
        return status_of(
            hold(fs_.make(caller_, {dir, name}, {.mode = op_.mode, .symlink_target = op_.bytes})));
      case Verb::kUnlink:
        return fs_.unlink(caller_, dir, name);
      case Verb::kRmdir:
        return fs_.rmdir(caller_, dir, name);
      default:
        const Place to = TRY(place_of(op_.other));
        return fs_.rename(caller_, {dir, name, to.dir, to.name, op_.rename_mode, op_.whiteout});
    }
  }

  Status change_inode(const Attr& target) {
    const auto set = [&](const AttrChange& change) {
      return status_of(fs_.set_attr(caller_, target.ino, change));
    };
    switch (op_.verb) {
      case Verb::kWrite: {
        const Ino file = TRY(file_of(target));
        const size_t written = TRY(write_file(fs_, file, op_.offset, op_.bytes, caller_));
        return written == op_.bytes.size() ? Status() : Error(EMSGSIZE);
      }
      case Verb::kCopy: {
        const Ino file = TRY(file_of(target));
        const Attr source = TRY(resolve(op_.other));
        return status_of(copy_file(fs_, TRY(file_of(source, O_RDONLY)), file,
                                   {op_.other_offset, op_.offset, op_.length}, caller_));
      }
      case Verb::kTruncate:
        TRY(file_of(target));
        return set({.size = op_.length, .is_ftruncate = true});
      case Verb::kFallocate:
        return fallocate_file(fs_, TRY(file_of(target)), static_cast<int>(op_.mode), op_.offset,
                              op_.length, caller_);
      case Verb::kChmod:
        return set({.mode = op_.mode_for(target)});
      case Verb::kChown:
        return set({.uid = unless(op_.uid, UINT32_MAX), .gid = unless(op_.gid, UINT32_MAX)});
      case Verb::kSetTimes:
        return set({.atime = unless(op_.atime, kTimeOmit), .mtime = unless(op_.mtime, kTimeOmit)});
      case Verb::kSetXattr:
        return fs_.set_xattr(caller_, target.ino, op_.other, op_.bytes, op_.xattr_mode);
      case Verb::kRemoveXattr:
        return fs_.remove_xattr(caller_, target.ino, op_.other);
      default:
        if (target.is_directory()) return TRY(fs_.open_dir(caller_, target.ino))->sync();
        return sync_file(fs_, TRY(file_of(target, O_RDONLY)));
    }
  }

  Result<std::string> inspect(const Attr& target) {
    switch (op_.verb) {
      case Verb::kStat:
        return describe(target, op_.precision);
      case Verb::kList:
        return join_names(TRY(names_in(fs_, target.ino, caller_)));
      case Verb::kRead:
        return read_file(fs_, TRY(file_of(target, O_RDONLY)), op_.offset, op_.length);
      case Verb::kReadLink:
        return fs_.read_link(target.ino);
      case Verb::kGetXattr:
        return fs_.get_xattr(caller_, target.ino, op_.other);
      default:
        return join_names(TRY(fs_.list_xattrs(caller_, target.ino)));
    }
  }

  Filesystem& fs_;
  Caller caller_;
  const Operation& op_;
  std::vector<Ino> held_;
};

}  // namespace

Result<std::string> FilesystemExecutor::run(const Operation& operation) {
  return FilesystemCall(fs_, caller_, operation).run();
}

}  // namespace bigdir::test
