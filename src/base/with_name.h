#pragma once

#include "base/result.h"

namespace bigdir {

// `outcome`, with any error prefixed by `name`.
template <class T>
Result<T> with_name(std::string_view name, Result<T> outcome) {
  if (!outcome.ok()) return outcome.error().within(name);
  return outcome;
}

}  // namespace bigdir
