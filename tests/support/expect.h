#pragma once

#include <gtest/gtest.h>

#include <stdexcept>

#include "base/result.h"

namespace bigdir::test {

// The value of a Result that must have one. Otherwise the test ends, with the error's message.
template <class T>
T must(Result<T> result, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  if (!result.ok()) {
    ADD_FAILURE_AT(file, line) << result.error().message();
    throw std::runtime_error(result.error().message());
  }
  return result.take();
}

}  // namespace bigdir::test
