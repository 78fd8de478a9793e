#pragma once

#include <absl/functional/function_ref.h>

#include <string>
#include <string_view>
#include <vector>

#include "fs/types.h"

namespace bigdir::proxy {

// For an entry whose type the source's listing does not tell.
inline constexpr FileType kUnknownType{0};

struct SourceEntry {
  std::string name;
  Ino ino = kNoIno;
  FileType type = kUnknownType;
};

enum class SourceCall : uint8_t {
  kStat,
  kAccess,
  kReadLink,
  kOpenDirectory,
  kReadDirectory,
  kOpen,
  kOpenPath,
  kRead,
  kWrite,
  kFlush,
  kSync,
  kLock,
  kXattr,
  kUsage,
  kChange,  // Of a name, or of attributes.
};

// Every request to the source passes through here, so that a test can count it, delay it, fail it
// or hold it up. Any thread may call.
class SourceHook {
 public:
  virtual ~SourceHook() = default;

  // Returns the errno value of the request, or 0, which only `perform` may produce.
  virtual int intercept(SourceCall /*type*/, std::string_view /*path*/,
                        absl::FunctionRef<int()> perform) {
    return perform();
  }
  virtual void filter_entries(std::vector<SourceEntry>& /*entries*/) {}
};

}  // namespace bigdir::proxy
