#pragma once

#include "client/cli/verb.h"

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
std::unique_ptr<Verb> import_verb();
std::unique_ptr<Verb> export_verb();
std::unique_ptr<Verb> ls_verb();
std::unique_ptr<Verb> cat_verb();
std::unique_ptr<Verb> du_verb();
std::unique_ptr<Verb> find_verb();
std::unique_ptr<Verb> rm_verb();
std::unique_ptr<Verb> info_verb();
std::unique_ptr<Verb> compact_verb();

// In the order that --help shows them.
inline constexpr std::unique_ptr<Verb> (*kVerbs[])() = {
    create_verb, mount_verb,   umount_verb,   stats_verb, forget_verb, import_verb,
    export_verb, ls_verb,      cat_verb,      du_verb,    find_verb,   rm_verb,
    info_verb,   compact_verb, snapshot_verb, copy_verb,  check_verb,  salvage_verb,
};

}  // namespace bigdir::cli
