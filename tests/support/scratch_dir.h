#pragma once

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "base/check.h"

namespace bigdir::test {

// A new temporary directory, which is the working directory for as long as this exists.
class ScratchDir {
 public:
  ScratchDir() {
    CHECK(::mkdtemp(path_.data()) != nullptr && ::chmod(path_.c_str(), 0755) == 0);
    path_ = std::filesystem::canonical(path_);
    std::filesystem::current_path(path_);
  }
  ~ScratchDir() {
    std::error_code ignored;
    std::filesystem::current_path(before_, ignored);
    std::filesystem::remove_all(path_, ignored);
  }
  ScratchDir(const ScratchDir&) = delete;
  ScratchDir& operator=(const ScratchDir&) = delete;

  const std::string& path() const { return path_; }

 private:
  const std::filesystem::path before_ = std::filesystem::current_path();
  std::string path_ = std::filesystem::temp_directory_path() / "bigdir-test-XXXXXX";
};

// Makes or replaces a file, and the directories above it.
inline void put_file(const std::filesystem::path& path, std::string_view contents) {
  if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path());
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(path, std::ios::binary);
  file << contents;
  file.close();
}

}  // namespace bigdir::test
