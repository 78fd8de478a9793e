#pragma once

#include <absl/functional/function_ref.h>

#include <string>
#include <string_view>
#include <vector>

#include "fs/types.h"

namespace bigdir::proxy {

// For an entry that the source lists as DT_UNKNOWN.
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
  kAdvise,
  kWrite,
  kFlush,
  kSync,
  kLock,
  kXattr,
  kUsage,
  kChange,  // Of a name, or of attributes.
};

// The fault-injection hook. Every call to the source passes through here, so that a test can count,
// delay, fail or block it. Any thread may call.
class SourceHook {
 public:
  virtual ~SourceHook() = default;

  // Returns the call's errno value, or 0 if `perform` ran and succeeded.
  virtual int intercept(SourceCall /*type*/, std::string_view /*path*/,
                        absl::FunctionRef<int()> perform) {
    return perform();
  }
  virtual void filter_entries(std::vector<SourceEntry>& /*entries*/) {}
};

}  // namespace bigdir::proxy
