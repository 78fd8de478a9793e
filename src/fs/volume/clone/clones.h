#pragma once

#include "fs/volume/clone/merge_report.h"
#include "fs/volume/clone/site.h"

// A clone's life. Each of these works beside the volume's writer, and beside any number of others.

namespace bigdir::cloning {

// From the present if `snapshot` is empty.
Status make_clone(Site& site, const std::string& volume, const std::string& clone,
                  const std::string& snapshot);

// If it is cut short, all of it is applied or none, and it can be run again.
Result<MergeReport> merge_clone(Site& site, const std::string& clone, const std::string& volume,
                                MergeOptions options);

// Frees what the volume keeps for a clone, which is named by its location or else by `id`. The
// clone is deleted, if it is still there.
Status release_clone(Site& site, const std::string& volume, const std::string& clone,
                     std::string_view id);

// As users see it.
std::string id_of_pin(uint64_t pin);

}  // namespace bigdir::cloning
