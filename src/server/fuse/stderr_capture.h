#pragma once

#include <string>
#include <string_view>

#include "base/unique_fd.h"

namespace bigdir::fuse {

// libfuse and fusermount3 report errors only by printing them. While one of these exists, the
// standard error of this process and its children is captured. What is not taken is printed later.
class StderrCapture {
 public:
  StderrCapture();
  ~StderrCapture();
  StderrCapture(const StderrCapture&) = delete;
  StderrCapture& operator=(const StderrCapture&) = delete;

  // Ends the capture. Returns the first line that was printed, or else `fallback`.
  std::string take(std::string_view fallback);

 private:
  std::string finish();

  UniqueFd original_;
  UniqueFd collected_;
};

}  // namespace bigdir::fuse
