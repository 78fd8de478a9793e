#pragma once

#include <absl/functional/function_ref.h>

#include <span>

#include "ops/bulk/query.h"

namespace bigdir::cli {

struct FindExpression {
  ops::Query query;
  std::optional<char> ending;  // Of each path, if printing was asked for.
  bool json = false;
};

using MtimeOf = absl::FunctionRef<Result<Time>(const std::string& file)>;

// Reads the words of find(1) that bigdir knows, with GNU's meanings.
Result<FindExpression> parse_find_expression(std::span<const std::string> words, Time now,
                                             MtimeOf mtime_of);

}  // namespace bigdir::cli
