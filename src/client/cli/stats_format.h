#pragma once

#include <string>

#include "base/stats.h"

namespace bigdir::cli {

// One flat object of names and whole numbers.
std::string format_stats_json(const Stats& stats);
// A table of the operations, then the other figures by group, in the units that end their names.
std::string format_stats_text(const Stats& stats);
// A line for each figure, as an amount a second.
std::string format_rates(const Stats& rates);

}  // namespace bigdir::cli
