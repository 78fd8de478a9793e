#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/result.h"
#include "client/cli/console.h"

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

struct ExitCodes {
  int failure = kExitFailure;
  int usage = kExitUsage;
};

struct Syntax {
  std::string name;
  std::string summary;
  std::vector<Parameter> parameters;
  std::string notes;
  std::string example;
  ExitCodes exit_codes;
  // Receives, unparsed, all arguments from the first "-word", "!" or "(" onwards.
  std::vector<std::string>* expression = nullptr;
};

// To add a verb, write a file with a subclass of this, and list it in verbs.h.
class Verb {
 public:
  virtual ~Verb() = default;

  // The targets are members of this object. They are filled in before `run`.
  virtual Syntax syntax() = 0;
  // The exit code. An Error is printed, and exits as a failure.
  virtual Result<int> run(const Console& console) = 0;
};

}  // namespace bigdir::cli
