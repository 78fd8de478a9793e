#pragma once

#include "engine/engine.h"

namespace bigdir {

// Gets a key's value in each of two states. Nothing stands for a key that is absent.
using DifferenceVisitor = absl::FunctionRef<Status(Key, std::optional<std::string_view> first,
                                                   std::optional<std::string_view> second)>;

// Visits, in order, the keys of `range` whose values differ between two states of one volume. It
// walks their trees together and skips what they share, so it costs about what differs.
//
// Both engines are read-only, and follow no writer. `visit` may run transactions on them.
Status for_each_difference(Engine& first, Engine& second, KeyRange range, DifferenceVisitor visit);

}  // namespace bigdir
