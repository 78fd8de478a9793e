#include "client/cli/cli.h"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "client/cli/mount_options.h"
#include "client/cli/terminal.h"
#include "client/cli/verb.h"
#include "fs/source/keys.h"

namespace bigdir::cli {
namespace {

// Declares one parameter to CLI11, according to the type of its target.
struct Declaration {
  CLI::App& app;
  const Parameter& parameter;

  void operator()(bool* target) const { app.add_flag(parameter.names, *target, parameter.help); }
  void operator()(std::string* target) const { value(*target)->required(); }
  void operator()(std::optional<std::string>* target) const {
    app.add_option_function<std::string>(
           parameter.names, [target](const std::string& text) { *target = text; }, parameter.help)
        ->type_name(parameter.value_name);
  }
  void operator()(std::vector<std::string>* target) const {
    const bool is_positional = !parameter.names.starts_with('-');
    value(*target)->allow_extra_args(is_positional)->required(is_positional);
  }

  template <class Target>
  CLI::Option* value(Target& target) const {
    return app.add_option(parameter.names, target, parameter.help)->type_name(parameter.value_name);
  }
};

std::string overview() {
  std::string text =
      "A filesystem that stays fast with a hundred million files in one directory.\n\n"
      "Usage: bigdir VERB [ARGUMENT...]\n\nVerbs:\n";
  for (const Verb& verb : kVerbs) text += fmt::format("  {:<10}{}\n", verb.name, verb.summary);
  return text + "\n'bigdir VERB --help' explains one. 'bigdir --version' prints the version.\n";
}

bool starts_expression(const std::string& word) {
  return word == "!" || word == "(" || (word.size() > 2 && word[0] == '-' && word[1] != '-');
}

int invoke(Invocation call) {
  const Status outcome = call.verb.run(call);
  if (outcome.ok() || call.exit_code) return call.exit_code.value_or(kExitSuccess);
  call.console.complain(outcome.error().message());
  return call.verb.exit_codes.failure;
}

int dispatch(const std::vector<std::string>& arguments, const Console& console) {
  if (arguments.empty()) {
    (void)std::fputs(overview().c_str(), console.err);
    return kExitUsage;
  }
  const std::string& first = arguments[0];
  if (first == "help" && arguments.size() > 1) return dispatch({arguments[1], "--help"}, console);
  if (first == "help" || first == "--help" || first == "-h") {
    console.print(overview());
    return kExitSuccess;
  }
  if (first == "--version" || first == "-V") {
    console.print("bigdir " BIGDIR_VERSION "\n");
    return kExitSuccess;
  }
  for (const Verb& verb : kVerbs) {
    if (verb.name != first) continue;
    Keyring keyring;
    keyring.ask = ask_unseen;
    return invoke({verb, {arguments.begin() + 1, arguments.end()}, console, keyring});
  }
  console.complain(fmt::format("unknown verb '{}'; see 'bigdir --help'", first));
  return kExitUsage;
}

}  // namespace

Status Invocation::parse(const Syntax& syntax) {
  CLI::App app(fmt::format("{}.\n", verb.summary), fmt::format("bigdir {}", verb.name));
  const bool takes_h = std::ranges::any_of(
      syntax.parameters, [](const Parameter& one) { return one.names.starts_with("-h,"); });
  app.set_help_flag(takes_h ? "--help" : "-h,--help", "Print this help");
  app.footer(fmt::format("{}\n\nExample:\n  {}", syntax.notes, syntax.example));
  app.get_formatter()->label("REQUIRED", "");
  for (const Parameter& parameter : syntax.parameters) {
    std::visit(Declaration{app, parameter}, parameter.target);
  }
  std::vector<std::string> key_files;
  if (syntax.opens_volumes) {
    Declaration{app, {"--key-file", {}, "The key or passphrase of an encrypted volume", "FILE"}}(
        &key_files);
  }
  if (syntax.expression != nullptr) {
    const auto start = std::ranges::find_if(arguments, starts_expression);
    syntax.expression->assign(start, arguments.end());
    arguments.erase(start, arguments.end());
  }
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    console.print(app.help());
    return exit(kExitSuccess);
  } catch (const CLI::ParseError& error) {
    return usage_error(error.what());
  }
  // A verb may open its volume several times, and not each time with the options.
  for (const std::string& option : split_option_lists(option_lists)) {
    if (option.starts_with("key_file=")) key_files.push_back(option.substr(option.find('=') + 1));
  }
  for (const std::string& path : key_files) keyring.given.push_back(TRY(read_key_file(path)));
  return {};
}

Error Invocation::usage_error(std::string_view mistake) {
  console.complain(fmt::format("{}; see 'bigdir {} --help'", mistake, verb.name));
  return exit(verb.exit_codes.usage);
}

int run(const std::vector<std::string>& arguments, const Console& console) {
  const int code = dispatch(arguments, console);
  if (std::fflush(console.out) == 0 && std::ferror(console.out) == 0) return code;
  console.complain(Error::from_errno("cannot write the output").message());
  return code == kExitSuccess ? kExitFailure : code;
}

}  // namespace bigdir::cli
