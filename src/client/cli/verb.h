#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/with_name.h"
#include "client/cli/console.h"

namespace bigdir {
struct Keyring;
}

namespace bigdir::cli {

// One thing that a verb reads from the command line.
struct Parameter {
  // "-f,--foreground", or for a positional one a name in capitals.
  std::string names;
  // A flag, a required value, an optional one, or one that may be repeated.
  std::variant<bool*, std::string*, std::optional<std::string>*, std::vector<std::string>*> target;
  std::string help;
  std::string value_name;
};

struct Syntax {
  std::vector<Parameter> parameters;
  std::string notes;
  std::string example;
  // Receives, unparsed, all arguments from the first "-word", "!" or "(" onwards.
  std::vector<std::string>* expression = nullptr;
  bool opens_volumes = true;  // And so takes --key-file.
};

struct ExitCodes {
  int failure = kExitFailure;
  int usage = kExitUsage;
};
inline constexpr ExitCodes kFsckExitCodes{.failure = 8, .usage = 16};
// As env(1) does, this leaves the low codes to the command.
inline constexpr ExitCodes kLauncherExitCodes{.failure = 125, .usage = 125};

struct Invocation;

struct Verb {
  std::string_view name;
  // Starts with Invocation::parse. An Error is printed, and exits as a failure.
  Status (*run)(Invocation&);
  std::string_view summary;
  ExitCodes exit_codes;
};

// One run of a verb.
struct Invocation {
  // Fills in the targets of `syntax`. After --help or a usage error, returns the result of `exit`.
  Status parse(const Syntax& syntax);
  // The parameter that fills in `option_lists`, for a verb that opens a volume.
  Parameter volume_options() {
    return {"-o,--options", &option_lists,
            "For a VOLUME, as for mount: memory=, snapshot=", "LIST"};
  }

  // Sets the exit code. The verb returns the result, which is not printed.
  Error exit(int code) {
    exit_code = code;
    return Error(Error::kCancelled);
  }
  Error usage_error(std::string_view mistake);

  const Verb& verb;
  std::vector<std::string> arguments;
  const Console& console;
  Keyring& keyring;
  std::vector<std::string> option_lists;
  std::optional<int> exit_code;
};

// Each is in the file of its name.
Status create_verb(Invocation& call);
Status mount_verb(Invocation& call);
Status umount_verb(Invocation& call);
Status run_verb(Invocation& call);
Status stats_verb(Invocation& call);
Status status_verb(Invocation& call);
Status forget_verb(Invocation& call);
Status warm_verb(Invocation& call);
Status import_verb(Invocation& call);
Status export_verb(Invocation& call);
Status ls_verb(Invocation& call);
Status cat_verb(Invocation& call);
Status du_verb(Invocation& call);
Status quota_verb(Invocation& call);
Status find_verb(Invocation& call);
Status rm_verb(Invocation& call);
Status passwd_verb(Invocation& call);
Status info_verb(Invocation& call);
Status compact_verb(Invocation& call);
Status snapshot_verb(Invocation& call);
Status diff_verb(Invocation& call);
Status copy_verb(Invocation& call);
Status clone_verb(Invocation& call);
Status merge_verb(Invocation& call);
Status check_verb(Invocation& call);
Status salvage_verb(Invocation& call);

// In the order that --help shows them.
inline constexpr Verb kVerbs[] = {
    {"create", create_verb, "Make an empty volume"},
    {"mount", mount_verb, "Mount memory, a volume or an existing directory"},
    {"umount", umount_verb, "Unmount, and wait until everything is stored"},
    {"run", run_verb, "Run a command, with mounts of its own", kLauncherExitCodes},
    {"status", status_verb, "List the mounts, with their sources and health"},
    {"stats", stats_verb, "Show a mount's operations, latencies, caches and space"},
    {"forget", forget_verb, "Drop what a mounted directory has cached"},
    {"warm", warm_verb, "Fetch a whole tree into the caches, ahead of its use"},
    {"import", import_verb, "Copy a directory or an archive into a volume or a mount"},
    {"export", export_verb, "Copy a tree out to a directory or an archive"},
    {"ls", ls_verb, "List a directory, or count its entries"},
    {"cat", cat_verb, "Print the contents of files"},
    {"du", du_verb, "Add up the sizes of trees"},
    {"quota", quota_verb, "Limit the space and the files below a directory"},
    {"find", find_verb, "Search trees, and print or delete what is found"},
    {"rm", rm_verb, "Remove files, or whole trees at once"},
    {"passwd", passwd_verb, "Change the key or passphrase of an encrypted volume"},
    {"info", info_verb, "Describe a volume"},
    {"compact", compact_verb, "Give back all the space that a volume no longer needs"},
    {"snapshot", snapshot_verb, "Create, list, delete or roll back to the snapshots of a volume"},
    {"diff", diff_verb, "List the paths that have changed since a snapshot"},
    {"copy", copy_verb, "Copy a whole volume, between files and buckets"},
    {"clone", clone_verb, "Make a writable volume that shares the blocks of another"},
    {"merge", merge_verb, "Apply the changes of a clone to its parent"},
    {"check", check_verb, "Verify all that a volume holds", kFsckExitCodes},
    {"salvage", salvage_verb, "Copy what can be read of a damaged volume to a new one",
     kFsckExitCodes},
};

}  // namespace bigdir::cli
