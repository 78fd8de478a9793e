#include "fs/conformance/operations/generator.h"

#include <linux/posix_acl.h>

#include <algorithm>
#include <random>

#include "fs/conformance/operations/executors.h"
#include "fs/conformance/operations/files.h"
#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "support/fake_environment.h"

namespace bigdir::test {
namespace {

// Keeps a filesystem of its own in step with what it generates, to know which paths exist.
class Generator {
 public:
  explicit Generator(const Workload& workload)
      : workload_(workload),
        random_(workload.seed),
        fs_(open_posix(open_memory({}, environment_), {.xattrs = true}, environment_).take()) {}

  Operation next() {
    Operation op{.verb = pick_verb()};
    choose_paths(op);
    choose_arguments(op);
    (void)FilesystemExecutor(*fs_).run(op);
    return op;
  }

 private:
  uint64_t below(uint64_t limit) { return random_() % limit; }
  bool one_in(uint64_t odds) { return below(odds) == 0; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  Verb pick_verb() {
    using enum Verb;
    for (;;) {
      const Verb verb = one_in(2) ? static_cast<Verb>(below(kVerbs))
                                  : one_of({kMake, kMake, kMake, kRename, kRename, kWrite, kWrite,
                                            kUnlink, kRmdir, kStat, kRead});
      const bool on_xattrs =
          verb == kSetXattr || verb == kRemoveXattr || verb == kGetXattr || verb == kListXattrs;
      if ((on_xattrs && !workload_.xattrs) || (verb == kChown && !workload_.owners) ||
          (verb == kSync && !workload_.syncs) || (verb == kCopy && !workload_.several_steps)) {
        continue;
      }
      return verb;
    }
  }

  // The end of a random walk from the root, on an inode of the type if that comes easily.
  std::string existing_path(std::optional<FileType> type = std::nullopt) {
    std::string path = "missing";
    for (int attempt = 0; attempt < 8; ++attempt) {
      std::string prefix;
      Ino dir = kRootIno;
      for (int depth = 0; depth < 6; ++depth) {
        std::vector<Listed> entries =
            read_entries(**fs_->open_dir({}, dir), kDotDotPosition).take();
        if (entries.empty()) break;
        const Listed& entry = entries[below(entries.size())];
        path = prefix + entry.name;
        const bool leads_on = entry.type == FileType::kDirectory;
        if (entry.type == type.value_or(entry.type) && (!leads_on || one_in(2))) return path;
        if (!leads_on) break;
        prefix = path + "/";
        dir = entry.ino;
      }
    }
    return path;
  }

  // Few enough names that they are often taken.
  std::string new_path() {
    const std::string dir = one_in(5) ? "" : existing_path(FileType::kDirectory) + "/";
    if (one_in(40)) return dir + std::string(kMaxNameBytes + below(2), 'n');
    if (one_in(40)) return dir + "\xff \n\\";
    return dir + static_cast<char>('a' + below(8));
  }

  std::string path_for(Verb verb) {
    using enum Verb;
    if (one_in(12)) return one_in(2) ? new_path() : existing_path() + "/a";
    if (one_in(8)) return existing_path();
    if (verb == kMake) return new_path();
    if (verb == kRmdir || verb == kList) return existing_path(FileType::kDirectory);
    if (verb == kReadLink) return existing_path(FileType::kSymlink);
    if (verb == kWrite || verb == kCopy || verb == kRead || verb == kTruncate ||
        verb == kFallocate) {
      return existing_path(FileType::kRegular);
    }
    return existing_path();
  }

  void choose_paths(Operation& op) {
    op.path = path_for(op.verb);
    if (op.verb == Verb::kCopy) op.other = path_for(op.verb);
    if (op.verb != Verb::kLink && op.verb != Verb::kRename) return;
    op.other = one_in(2) ? existing_path() : new_path();
    if (one_in(12)) op.other = op.path + "/b";
    if (one_in(12)) op.other = op.path.substr(0, op.path.find('/'));
  }

  // Often at the edge of a page, and often small.
  uint64_t amount(uint64_t limit) {
    const uint64_t any = below(limit + 1);
    return one_of({any, any % 100, any - any % kPageBytes, std::min(any | 4095, limit)});
  }

  std::string random_bytes(size_t length) {
    std::string bytes;
    while (bytes.size() < length) {
      const uint64_t word = random_();
      bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
    }
    return bytes.substr(0, length);
  }

  Time random_time() {
    return {static_cast<int64_t>(below(2 * kClockTimesStart)) - kClockTimesStart,
            static_cast<uint32_t>(below(1'000'000'000))};
  }

  std::string random_acl() {
    const auto bits = [&] { return static_cast<uint16_t>(below(8)); };
    const AclRule owner{ACL_USER_OBJ, 7};
    const AclRule user{ACL_USER, bits(), 1234};
    const AclRule group{ACL_GROUP_OBJ, bits()};
    const AclRule mask{ACL_MASK, bits()};
    const AclRule other{ACL_OTHER, bits()};
    const std::string extended = acl_value({owner, user, group, mask, other});
    return one_of({extended, extended, acl_value({owner, group, other}),
                   acl_value({owner, group, mask, other}), acl_value({owner, user, group, other}),
                   acl_value({})});
  }

  void choose_xattr(Operation& op) {
    if (op.verb != Verb::kGetXattr && one_in(3)) {
      op.other = one_of({kAccessAcl, kDefaultAcl});
      op.bytes = random_acl();
      return;
    }
    op.other = one_of({"user.a", "user.a", "user.b"});
    op.bytes = random_bytes(below(100));
    op.xattr_mode =
        one_of({XattrMode::kSet, XattrMode::kSet, XattrMode::kCreate, XattrMode::kReplace});
  }

  int fallocate_mode() {
    constexpr int kPunch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    const int zero = workload_.zero_range ? FALLOC_FL_ZERO_RANGE : 0;
    return one_of({0, kPunch, kPunch, zero, zero, FALLOC_FL_PUNCH_HOLE});
  }

  void choose_arguments(Operation& op) {
    const uint64_t span = workload_.max_write_bytes;
    switch (op.verb) {
      case Verb::kMake:
        op.mode = one_of({S_IFREG, S_IFREG, S_IFREG, S_IFREG, S_IFDIR, S_IFDIR, S_IFDIR, S_IFLNK,
                          one_of({S_IFIFO, S_IFSOCK})});
        op.mode |= S_IRWXU | below(0100);
        op.umask = below(0100);
        if (S_ISLNK(op.mode)) op.bytes.assign(below(20) * below(20), 't');
        op.unnamed = workload_.several_steps && S_ISREG(op.mode) && one_in(4);
        return;
      case Verb::kRename:
        op.rename_mode = one_in(2) ? RenameMode::kReplace : static_cast<RenameMode>(below(3));
        op.whiteout = workload_.whiteouts && op.rename_mode != RenameMode::kExchange && one_in(8);
        return;
      case Verb::kCopy:
        op.offset = amount(2 * span);
        op.other_offset = amount(span / 2);
        op.length = amount(2 * span);
        return;
      case Verb::kWrite:
        op.offset = amount(2 * span);
        op.bytes = random_bytes(amount(span));
        return;
      case Verb::kFallocate:
        op.mode = fallocate_mode();
        [[fallthrough]];
      case Verb::kTruncate:
      case Verb::kRead:
        op.offset = amount(span);
        op.length = amount(2 * span);
        return;
      case Verb::kChmod:
        op.mode = S_IRWXU | below(0100);
        op.mode |= one_of({0, S_ISGID, S_ISVTX});
        return;
      case Verb::kChown:
        op.uid = below(3);
        op.gid = below(3);
        return;
      case Verb::kSetTimes:
        op.atime = random_time();
        op.mtime = random_time();
        return;
      case Verb::kSetXattr:
      case Verb::kRemoveXattr:
      case Verb::kGetXattr:
        choose_xattr(op);
        return;
      default:
        return;
    }
  }

  const Workload workload_;
  std::mt19937_64 random_;
  FakeEnvironment environment_;
  const std::unique_ptr<Filesystem> fs_;
};

}  // namespace

std::vector<Operation> random_operations(const Workload& workload) {
  Generator generator(workload);
  std::vector<Operation> operations(workload.operations);
  std::ranges::generate(operations, [&] { return generator.next(); });
  return operations;
}

}  // namespace bigdir::test
