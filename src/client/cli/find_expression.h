#pragma once

#include <absl/functional/function_ref.h>

#include <span>

#include "ops/bulk/query.h"

namespace bigdir::cli {

struct FindExpression {
  ops::Query query;
  std::optional<char> ending;  // The terminator of -print or -print0, if one was given.
  bool json = false;
};

using MtimeOf = absl::FunctionRef<Result<Time>(const std::string& file)>;

// Parses bigdir's subset of the expressions of find(1), with GNU's meanings.
Result<FindExpression> parse_find_expression(std::span<const std::string> words, Time now,
                                             MtimeOf mtime_of);

}  // namespace bigdir::cli
