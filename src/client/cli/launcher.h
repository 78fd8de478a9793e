#pragma once

#include <csignal>
#include <string>
#include <vector>

#include "client/cli/console.h"

namespace bigdir::cli {

// Runs a command as a child, and stands in for it towards our own parent and the terminal.
class Launcher {
 public:
  // Notes the signal state that the command is to inherit. Make it before any child is started.
  Launcher();

  // Returns the command's wait status. Meanwhile it passes signals on, and stops when the command
  // is suspended. This process gives up its working directory, and every descriptor that the
  // command inherits but standard error. All signals stay blocked afterwards.
  Result<int> run(const std::vector<std::string>& command,
                  const std::vector<std::string>& environment, const Console& console) const;

 private:
  [[noreturn]] void execute(const std::vector<std::string>& command,
                            const std::vector<std::string>& environment,
                            const Console& console) const;

  sigset_t mask_{};
  const sighandler_t on_child_;
};

// The exit code in a wait status. If that holds a signal instead, this process dies of it.
int pass_on_ending(int wait_status);

}  // namespace bigdir::cli
