#pragma once

#include <span>
#include <string_view>

#include "client/preload/plan/libc_image.h"
#include "client/preload/plan/patch_plan.h"

namespace bigdir::preload {

bool is_glibc();

// Makes libc's system calls enter this library, by the plan that `bigdir run` has made.
class Patcher {
 public:
  // `variable` is the value of kPlanVariable.
  explicit Patcher(std::string_view variable);
  ~Patcher();
  Patcher(const Patcher&) = delete;
  Patcher& operator=(const Patcher&) = delete;

  // Empty unless the plan is for this libc.
  std::span<char> libc_text() const { return libc_.text; }
  // The process must have one thread.
  bool apply() const;

 private:
  long file_ = -1;
  LibcImage libc_;
  Plan plan_;
};

}  // namespace bigdir::preload
