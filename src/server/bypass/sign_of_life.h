#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>

#include "base/linux_compat.h"

namespace bigdir::bypass {

// Puts this thread's id in `word`, and has the kernel set FUTEX_OWNER_DIED there if the thread dies
// meanwhile. A robust mutex of libc would keep pointers beside it, where a client could change
// them. The thread can use none of those from then on.
class SignOfLife {
 public:
  explicit SignOfLife(std::atomic<uint32_t>& word) {
    list_ = {.list = {&entry_},
             .futex_offset = static_cast<long>(reinterpret_cast<uintptr_t>(&word) -
                                               reinterpret_cast<uintptr_t>(&entry_))};
    entry_.next = &list_.list;
    ::syscall(SYS_set_robust_list, &list_, sizeof list_);
    word = thread_id();
  }
  ~SignOfLife() { ::syscall(SYS_set_robust_list, nullptr, sizeof list_); }
  SignOfLife(const SignOfLife&) = delete;
  SignOfLife& operator=(const SignOfLife&) = delete;

 private:
  robust_list_head list_{};
  robust_list entry_{};
};

}  // namespace bigdir::bypass
