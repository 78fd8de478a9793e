#pragma once

#include <memory>

#include "engine/backend/backend.h"

namespace bigdir {

// Makes a file that is open for reading behave as a bucket does beside its writer. A slot that was
// given to another segment only shows wrong bytes, and this tells that from damage: it gives
// kStale. It also finds segments where a Displacement has put them.
std::unique_ptr<Backend> file_reader(std::unique_ptr<Backend> file, Environment& environment);

}  // namespace bigdir
