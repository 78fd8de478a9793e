#include "server/fuse/stderr_capture.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>

namespace bigdir::fuse {

StderrCapture::StderrCapture()
    : original_(::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)),
      collected_(::memfd_create("stderr", MFD_CLOEXEC)) {
  if (original_.valid() && collected_.valid()) ::dup2(collected_.get(), STDERR_FILENO);
}

StderrCapture::~StderrCapture() { (void)std::fputs(finish().c_str(), stderr); }

std::string StderrCapture::take(std::string_view fallback) {
  const std::string text = finish();
  return text.empty() ? std::string(fallback) : text.substr(0, text.find('\n'));
}

std::string StderrCapture::finish() {
  const UniqueFd original = std::move(original_);
  if (!original.valid()) return {};
  ::dup2(original.get(), STDERR_FILENO);
  std::string text(4096, '\0');
  text.resize(std::max<ssize_t>(0, ::pread(collected_.get(), text.data(), text.size(), 0)));
  return text;
}

}  // namespace bigdir::fuse
