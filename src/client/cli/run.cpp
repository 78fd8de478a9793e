#include <unistd.h>

#include <span>

#include "client/cli/bypass_launch.h"
#include "client/cli/launcher.h"
#include "client/cli/private_mounts.h"
#include "client/cli/verb.h"

namespace bigdir::cli {
namespace {

constexpr const char* kRunNotes =
    R"(File calls on bigdir mounts go to their servers through shared memory, around the kernel.

The first word that is no option starts the command. Only the command and its children see
these mounts, which need no root. When it has ended, everything is stored.

Signals and the exit code pass through. 125 means that bigdir itself failed, 126 that the
command cannot be run, and 127 that it was not found.)";

struct RunArguments {
  std::vector<MountRequest> mounts;
  std::vector<std::string> command;
};

// Invocation::parse cannot tie an option to the one before it, so it only prints the help.
Status print_run_help(Invocation& call) {
  std::vector<std::string> command;
  std::optional<std::string> value;
  bool flag = false;
  call.arguments = {"--help"};
  return call.parse(
      {.parameters =
           {{"COMMAND", &command, "A program and its arguments"},
            {"--mount", &value, "Mount for this command alone; may be repeated", "SOURCE DIR"},
            {"-o,--options", &value, "For the --mount before it, as for 'bigdir mount'", "LIST"},
            {"--key-file", &value, "The key or passphrase of the --mount before it", "FILE"},
            {"--create", &flag, "Make the volume of the --mount before it, if need be"}},
       .notes = kRunNotes,
       .example = "bigdir run --mount data.bigdir ./data --create -- python train.py",
       .opens_volumes = false});
}

// Takes one option, with its values, from the front of `words`.
Status take_run_option(Invocation& call, std::span<const std::string>& words,
                       std::vector<MountRequest>& mounts) {
  const auto take = [&] { return std::exchange(words, words.subspan(1)).front(); };
  const auto has_value = [&](size_t index) {
    return index < words.size() && !words[index].starts_with('-');
  };
  const std::string option = take();
  if (option == "-h" || option == "--help") return print_run_help(call);
  if (option == "--mount") {
    if (!has_value(0) || !has_value(1)) return call.usage_error("--mount needs SOURCE and DIR");
    mounts.push_back({.source = take(), .mountpoint = take()});
    return {};
  }

  std::optional<std::string> list;
  if (option == "-o" || option == "--options") {
    if (!has_value(0)) return call.usage_error(option + " needs a LIST");
    list = take();
  } else if (option == "--key-file") {
    if (!has_value(0)) return call.usage_error(option + " needs a FILE");
    list = "key_file=" + take();
  } else if (option.starts_with("--key-file=")) {
    list = "key_file=" + option.substr(option.find('=') + 1);
  } else if (option.starts_with("--options=")) {
    list = option.substr(option.find('=') + 1);
  } else if (option.starts_with("-o")) {
    list = option.substr(2);
  } else if (option != "--create") {
    return call.usage_error("unknown option '" + option + "'");
  }
  if (mounts.empty()) return call.usage_error(option + " must follow a --mount");
  if (list) {
    mounts.back().option_lists.push_back(*list);
  } else {
    mounts.back().create = true;
  }
  return {};
}

Result<RunArguments> parse_run_arguments(Invocation& call) {
  RunArguments parsed;
  std::span<const std::string> words = call.arguments;
  while (!words.empty() && words[0].starts_with('-') && words[0] != "--") {
    TRY(take_run_option(call, words, parsed.mounts));
  }
  if (!words.empty() && words[0] == "--") words = words.subspan(1);
  if (words.empty()) return call.usage_error("COMMAND is required");
  parsed.command.assign(words.begin(), words.end());
  return parsed;
}

std::vector<std::string> command_environment() {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  return variables;
}

}  // namespace

Status run_verb(Invocation& call) {
  const RunArguments arguments = TRY(parse_run_arguments(call));
  const Launcher launcher;
  PrivateMounts mounts;
  UniqueFd plan;
  const auto mount_and_run = [&]() -> Result<int> {
    TRY(mounts.open(arguments.mounts));
    std::vector<std::string> environment = command_environment();
    plan = add_bypass(environment, arguments.command[0]);
    return launcher.run(arguments.command, environment, call.console);
  };
  const Result<int> wait_status = mount_and_run();
  const bool stored = mounts.close(call.console);
  if (!wait_status.ok()) return wait_status.error();
  const int code = pass_on_ending(*wait_status);
  return call.exit(code == kExitSuccess && !stored ? call.verb.exit_codes.failure : code);
}

}  // namespace bigdir::cli
