#pragma once

#include <cstdint>

namespace bigdir {

// What a step is about to do to the volume's size. One that frees space may use the reserve.
enum class Intent : uint8_t { kGrow, kFree };

}  // namespace bigdir
