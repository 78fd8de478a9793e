#pragma once

#include <limits>
#include <string>
#include <vector>

#include "base/codec.h"
#include "ops/path/paths.h"

namespace bigdir::ops {

// One test of `find`. A file passes if it lies within every bound, or if negated, outside any.
struct FileTest {
  std::optional<std::string> name_pattern;
  bool ignores_case = false;
  uint32_t types = UINT32_MAX;  // A bit for each FileType.
  uint64_t min_size = 0;
  uint64_t max_size = UINT64_MAX;
  // Modified later than the first, and no later than the second.
  std::optional<Time> after;
  std::optional<Time> until;
  bool negated = false;

  bool passes(std::string_view name, const Attr& attr) const;
  bool needs_attributes() const { return min_size > 0 || max_size < UINT64_MAX || after || until; }
};

// How much a walk loads of each member. Each includes those before it.
enum class Wanted : uint8_t {
  kNames,  // With types and inode numbers.
  kAttributes,
  kTargets,
  kContents,   // With extended attributes.
  kHardLinks,  // Later names of a file come as `link_to`, without contents.
};

struct Query {
  Wanted wanted = Wanted::kNames;
  uint32_t min_depth = 0;
  uint32_t max_depth = UINT32_MAX;
  std::vector<FileTest> tests;
  std::string top_name;  // The top's name, for name tests.
  // Removes what passes. A directory then comes after its entries.
  bool deletes = false;

  void encode(std::string& out) const;
  // Check `in` for errors afterwards.
  static Query decode(Decoder& in);
};

}  // namespace bigdir::ops
