#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string_view>

namespace bigdir::test {

inline bool in_ci() {
  const char* value = std::getenv("CI");
  return value != nullptr && std::string_view(value) == "true";
}

}  // namespace bigdir::test

// Ends a test that this machine cannot run. CI must run every test, so there it fails.
#define SKIP_BECAUSE(reason)                                         \
  do {                                                               \
    if (::bigdir::test::in_ci()) FAIL() << "cannot run: " << reason; \
    GTEST_SKIP() << reason;                                          \
  } while (false)
