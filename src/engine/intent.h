#pragma once

#include <cstdint>

namespace bigdir {

// What a step is about to do to the volume's size. One that does not grow it may use the reserve.
enum class Intent : uint8_t {
  kGrow,
  kUndecided,  // It changes records in place, and asks again for any pages.
  kReplace,    // It frees as much as it takes, unless a snapshot holds that.
  kFree,
};

}  // namespace bigdir
