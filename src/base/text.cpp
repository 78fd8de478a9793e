#include "base/text.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "base/unique_fd.h"

namespace bigdir {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t length = std::min(text.find(separator), text.size());
    if (length > 0) pieces.push_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return pieces;
}

Result<std::string> read_text_file(const std::string& path) {
  const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return Error::from_errno(path);
  std::string text;
  std::array<char, 16384> chunk;
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(file.get(), chunk.data(), chunk.size()));
    if (count < 0) return Error::from_errno(path);
    if (count == 0) return text;
    text.append(chunk.data(), count);
  }
}

}  // namespace bigdir
