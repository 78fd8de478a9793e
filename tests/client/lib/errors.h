#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>

namespace bigdir::test {

// The errno that a call of the library throws, or 0.
inline int failure_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const std::filesystem::filesystem_error& error) {
    return error.code().value();
  }
  return 0;
}

}  // namespace bigdir::test

#define EXPECT_ERRNO(code, call) EXPECT_EQ(failure_of([&] { call; }), code)
