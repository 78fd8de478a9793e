#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace bigdir::ops {

// fnmatch(3) with its `flags`, for UTF-8 whatever the locale.
bool pattern_matches(const std::string& pattern, std::string_view text, int flags);

// The patterns of --exclude, with the meanings that rsync gives them. Paths start at the top of a
// tree, which is never excluded.
struct Exclusions {
  std::vector<std::string> patterns;

  bool match(std::string_view path, bool is_directory) const {
    return !patterns.empty() && any_matches(path, is_directory);
  }
  // Whether `path` or a directory above it matches. It may be spelled as in an archive.
  bool cover(std::string_view path, bool is_directory) const;

 private:
  bool any_matches(std::string_view path, bool is_directory) const;
};

}  // namespace bigdir::ops
