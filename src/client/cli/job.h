#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>

#include "client/cli/interruption.h"
#include "client/cli/places.h"
#include "client/cli/progress.h"
#include "client/cli/verb.h"

namespace bigdir::cli {

inline constexpr const char* kPlaceHelp = "VOLUME:/path, or a path in a mount";

// One run of a verb that may be long: its output, its progress and its problems.
class Job final : public ops::Problems {
 public:
  // Runs `work`, closes what it opened, and ends the verb. A closed pipe ends it quietly.
  static Status run(Invocation& call, PlaceUse use, absl::FunctionRef<Status(Job&)> work);

  const Console& console() const { return console_; }
  Places& places() { return places_; }
  Progress& progress() { return progress_; }

  // Calls `visit` for each place in turn. One that fails is reported, and the rest still run.
  Status for_each(const std::vector<std::string>& texts, LastLink last_link,
                  absl::FunctionRef<Status(const std::string& text, OpenPlace&)> visit);

  // Sets the prefix of the paths in later reports.
  void set_subject(std::string subject) { subject_ = std::move(subject); }
  // Any thread may call. The exit code becomes that of a failure.
  void report(std::string_view path, const Error& error) override;
  bool has_failed() const { return has_failed_; }
  void warn(std::string_view message);

  // Buffered standard output. These fail after Ctrl-C.
  Status print(std::string_view text) { return print_bytes(as_output(text)); }
  Status print_bytes(std::string_view text);
  // Shell-quoted on a terminal.
  Status print_name(std::string_view name, std::string_view ending = "\n");
  Status flush();
  bool prints_to_terminal() const { return prints_to_terminal_; }

 private:
  Job(const Invocation& call, PlaceUse use);

  const Console& console_;
  const bool prints_to_terminal_;
  Places places_;
  Progress progress_;
  std::string subject_;
  std::string output_;
  Status output_failure_;
  std::atomic<bool> has_failed_ = false;
};

// Calls a function for each member of a walk, and ends it at Ctrl-C.
class CallbackSink final : public ops::MemberSink {
 public:
  explicit CallbackSink(std::function<Status(const ops::Member&)> visit)
      : visit_(std::move(visit)) {}

  Status add(const ops::Member& member) override { return visit_(member); }
  Status poll() override { return Interruption::check(); }

 private:
  const std::function<Status(const ops::Member&)> visit_;
};

}  // namespace bigdir::cli
