#pragma once

#include <absl/functional/function_ref.h>

#include <span>

#include "client/cli/find_format.h"
#include "ops/bulk/query.h"

namespace bigdir::cli {

// -printf, or else -print or -print0.
struct FindOutput {
  std::optional<FindFormat> format;
  char ending = '\n';
};

struct FindExpression {
  ops::Query query;
  std::vector<FindOutput> outputs;  // The one at index N is due for the action `kSend << N`.
  bool json = false;
};

using MtimeOf = absl::FunctionRef<Result<Time>(const std::string& file)>;

// Parses bigdir's subset of the expressions of find(1), with GNU's meanings.
Result<FindExpression> parse_find_expression(std::span<const std::string> words, Time now,
                                             MtimeOf mtime_of);

}  // namespace bigdir::cli
