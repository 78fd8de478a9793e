#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/result.h"

namespace bigdir {

inline constexpr uint64_t kMaxMessageBytes = 1 << 20;

// Small named messages beside a volume, by which others reach its writer. Nothing in a volume
// depends on them. One thread at a time.
class Inbox {
 public:
  virtual ~Inbox() = default;

  // The message appears whole. One of that name may stay as it is.
  virtual Status put(const std::string& name, std::string_view message) = 0;
  virtual Result<std::optional<std::string>> get(const std::string& name) = 0;
  // Succeeds if it is not there.
  virtual Status remove(const std::string& name) = 0;
  virtual Result<std::vector<std::string>> list() = 0;

  // Returns once a message may have come since the last call, which is at once if it cannot tell.
  virtual void wait_for_change() {}
  // Ends that wait and all later ones. Any thread may call.
  virtual void cancel_waiting() {}
};

}  // namespace bigdir
