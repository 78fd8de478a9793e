#pragma once

#include <absl/functional/function_ref.h>

#include <string_view>

#include "base/result.h"

namespace bigdir {

// Work on a whole volume, beside all other use of it. Any thread may call. A volume that is open
// only for reading gives EROFS.
class Maintenance {
 public:
  // Calls `use` with the stored form of a superblock that has all that was done before. Until that
  // returns, the blocks that it leads to stay in place, and any process can read them.
  virtual Status hold(absl::FunctionRef<Status(std::string_view superblock)> use) = 0;
  // Gives each node two good copies, if it has one. Returns how many lacked that.
  virtual Result<uint64_t> mend() = 0;
  // Packs the live data, for as long as `go_on` agrees.
  virtual Status compact(absl::FunctionRef<bool(uint64_t moved_bytes)> go_on) = 0;
  virtual bool is_encrypted() const = 0;
  // Takes the volume's key under a new passphrase, sealed as engine/encryption.h says.
  virtual Status change_passphrase(std::string_view sealed_key) = 0;

 protected:
  ~Maintenance() = default;
};

}  // namespace bigdir
