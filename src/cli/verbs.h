#pragma once

#include "cli/verb.h"

namespace bigdir::cli {

std::unique_ptr<Verb> create_verb();
std::unique_ptr<Verb> mount_verb();
std::unique_ptr<Verb> umount_verb();
std::unique_ptr<Verb> stats_verb();
std::unique_ptr<Verb> forget_verb();
std::unique_ptr<Verb> snapshot_verb();
std::unique_ptr<Verb> copy_verb();
std::unique_ptr<Verb> check_verb();
std::unique_ptr<Verb> salvage_verb();

// In the order that --help shows them.
inline constexpr std::unique_ptr<Verb> (*kVerbs[])() = {
    create_verb,   mount_verb, umount_verb, stats_verb,   forget_verb,
    snapshot_verb, copy_verb,  check_verb,  salvage_verb,
};

}  // namespace bigdir::cli
