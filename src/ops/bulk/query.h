#pragma once

#include <limits>
#include <string>
#include <vector>

#include "base/codec.h"
#include "ops/bulk/member.h"
#include "ops/bulk/pattern.h"
#include "ops/path/paths.h"

namespace bigdir::ops {

// One test of `find`. A file passes if it lies within every bound.
struct FileTest {
  std::optional<std::string> pattern;  // For the last name, or else for the path as it is printed.
  bool matches_path = false;
  bool ignores_case = false;
  uint32_t types = UINT32_MAX;  // A bit for each FileType.
  uint64_t min_size = 0;
  uint64_t max_size = UINT64_MAX;
  // Modified, or else changed, later than the first and no later than the second.
  std::optional<Time> after;
  std::optional<Time> until;
  bool by_ctime = false;
  std::optional<uint32_t> uid;
  std::optional<uint32_t> gid;
  bool must_be_empty = false;

  bool needs_attributes() const {
    return min_size > 0 || max_size < UINT64_MAX || after || until || uid || gid || must_be_empty;
  }
};

// An expression is a list of steps that jump only forward, so any list ends, and needs no stack.
struct Step {
  FileTest test;
  Actions actions = 0;  // Taken if the test passes.
  // The index of the next step. One beyond the last ends the expression.
  uint32_t if_true = UINT32_MAX;
  uint32_t if_false = UINT32_MAX;
};

// How much a walk loads of each member. Each includes those before it.
enum class Wanted : uint8_t {
  kNames,  // With types and inode numbers.
  kAttributes,
  kTargets,
  kContents,   // With extended attributes.
  kHardLinks,  // Later names of a file come as `link_to`, without contents.
};

// A file that a walk has come to.
struct Candidate {
  std::string_view path;
  size_t depth = 0;
  const Attr& attr;
  absl::FunctionRef<bool()> has_no_entries;  // Asked only of a directory.
};

struct Query {
  static constexpr size_t kMaxSteps = UINT16_MAX;

  Wanted wanted = Wanted::kNames;
  uint32_t min_depth = 0;
  uint32_t max_depth = UINT32_MAX;
  Exclusions excluded;
  // Without any, every file is sent, and removed too if the query `deletes`.
  std::vector<Step> steps;
  // The top's name and its path as it is printed, for the tests.
  std::string top_name;
  std::string top_path;
  // Allows kDelete. A directory then comes after its entries, and is tested again at that time.
  bool deletes = false;
  // A directory at this depth may come with its totals, in place of all that is below it.
  uint32_t totals_depth = UINT32_MAX;

  bool needs_attributes() const;
  Actions actions_for(const Candidate& file) const;

  void encode(std::string& out) const;
  // Check `in` for errors afterwards.
  static Query decode(Decoder& in);
};

}  // namespace bigdir::ops
