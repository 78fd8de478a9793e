#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/result.h"
#include "fs/proxy/file_id.h"

// Cached extended attributes. No answer is inferred from another: sources have
// attributes, and even ACLs, that they do not list. Guarded by ProxyState::mutex.

namespace bigdir::proxy {

// The answers for one inode.
class Xattrs {
 public:
  // A value, or ENODATA.
  std::optional<Result<std::string>> find(std::string_view name, Duration now) const;
  bool has_any(Duration now) const;
  // Ignores failures and large values, and keeps only the latest few.
  void put(std::string_view name, const Result<std::string>& answer, Duration expires);
  void keep_only_negatives();
  uint64_t bytes() const;

  bool prefetched = false;  // Until a caller uses one.

 private:
  struct Answer {
    std::string name;
    std::optional<std::string> value;
    Duration expires;
  };

  std::vector<Answer> answers_;
};

// Which attributes each filesystem lacks altogether, for each type of file.
class XattrSupport {
 public:
  enum Use : uint8_t { kGet, kSet };

  bool lacks(const FileId& file, Use use, std::string_view name, Duration now) const;
  // `code` is the errno value of a request, or 0.
  void record(const FileId& file, Use use, std::string_view name, int code, Duration expires);
  void invalidate();

 private:
  // Zero once any file has had support: a union of filesystems may have it only for some.
  absl::flat_hash_map<std::tuple<uint64_t, FileType, Use, std::string>, Duration> lacking_until_;
};

}  // namespace bigdir::proxy
