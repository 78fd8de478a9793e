#pragma once

#include "base/unique_fd.h"

namespace bigdir {

// Any filesystem that is not known to be local is taken for a shared one.
bool is_on_shared_filesystem(int fd);

// Lets a thread sleep until a local file is written or touched, by this machine's programs or its
// file servers.
class ChangeWatch {
 public:
  explicit ChangeWatch(int file);

  // Returns once there may have been a write since the last call, which without inotify is at once.
  // One thread at a time.
  void wait();
  // Ends this wait and all later ones. Any thread may call.
  void cancel();

 private:
  const int file_;
  const UniqueFd cancelled_;
  UniqueFd events_;
  int calls_ = 0;
};

}  // namespace bigdir
