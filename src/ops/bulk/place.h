#pragma once

#include <memory>

#include "ops/bulk/member.h"
#include "ops/bulk/query.h"

namespace bigdir::ops {

using CheckCancelled = absl::FunctionRef<Status()>;

struct ImportRules {
  uint32_t umask = 0;    // For every directory that the stream does not describe.
  bool updates = false;  // A file whose size, mtime, mode and owner agree is left as it is.
  bool deletes = false;  // What the stream lacks is to go, unless it is `excluded`.
  Exclusions excluded;
};

// Whether the stream held the whole of its source. Only then is anything deleted.
enum class Stream : bool { kPartial, kWhole };

// An import under way, as importer.h describes it. One thread at a time.
class Import {
 public:
  virtual ~Import() = default;

  virtual Status take(std::string_view batch) = 0;
  // For each member of a batch, which needs no contents, whether the place has it already. One
  // that it has need not be sent.
  virtual Result<std::vector<bool>> find_unchanged(std::string_view batch) = 0;
  // Call it even after an error, to commit what was imported.
  virtual Status finish(Stream stream) = 0;
  virtual Tally tally() const = 0;
};

// A path in a filesystem, which this process has open or a server has mounted. Errors omit the
// path, and the paths of problems are relative to it.
class Place {
 public:
  virtual ~Place() = default;

  virtual Status walk(const Query& query, MemberSink& sink, Problems& problems) = 0;
  // This and `problems` must outlive the result.
  virtual Result<std::unique_ptr<Import>> begin_import(const ImportRules& rules,
                                                       Problems& problems) = 0;
  // Only a mounted directory can lose part of a tree. `problems` hears of what stays.
  virtual Result<Freed> remove(Reach reach, CheckCancelled check_cancelled, Problems& problems) = 0;
  virtual Status set_quota(const QuotaChange& /*change*/) { return no_quotas(); }
  virtual Result<std::vector<QuotaReport>> list_quotas() { return no_quotas(); }

 private:
  static Error no_quotas() { return {ENOTSUP, "only a volume and mem: have quotas"}; }
};

inline Error unremovable_place() {
  return {EINVAL, "a root, '.' or '..' cannot be removed; 'find -delete' empties it"};
}

// Changes by `walk`, `remove` and `set_quota` are left for the caller to sync.
std::unique_ptr<Place> local_place(const Paths& paths, std::string path, LastLink last_link);

}  // namespace bigdir::ops
