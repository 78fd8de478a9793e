#include "client/cli/job.h"

#include <unistd.h>

#include "client/cli/names.h"
#include "ops/archive/host_io.h"

namespace bigdir::cli {

Job::Job(const Invocation& call, PlaceUse use)
    : console_(call.console),
      prints_to_terminal_(::isatty(::fileno(console_.out)) != 0),
      places_(use, call.option_lists),
      progress_(console_) {}

Status Job::run(Invocation& call, PlaceUse use, absl::FunctionRef<Status(Job&)> work) {
  const Interruption interruption;
  Job job(call, use);
  Status outcome = work(job);
  if (const Status flushed = job.flush(); outcome.ok()) outcome = flushed;
  const Status closed = job.places_.close();
  if (!outcome.ok() && outcome.code() != EPIPE) job.warn(outcome.error().message());
  if (!closed.ok()) {
    const bool is_repeat = outcome.is(Error::kInterrupted) && closed.is(Error::kInterrupted);
    if (!is_repeat) job.warn(closed.error().message());
    outcome = closed;
  }
  const int code = outcome.ok() && !job.has_failed_ ? kExitSuccess : kExitFailure;
  return call.exit(Interruption::exit_code(outcome).value_or(code));
}

Status Job::for_each(const std::vector<std::string>& texts, LastLink last_link,
                     absl::FunctionRef<Status(const std::string& text, OpenPlace&)> visit) {
  for (const std::string& text : texts) {
    TRY(Interruption::check());
    Result<OpenPlace> place = places_.open(text, last_link);
    set_subject(place.ok() ? text : "");
    const Status outcome = place.ok() ? visit(text, *place) : place.error();
    TRY(output_failure_);
    if (outcome.ok()) continue;
    TRY(Interruption::check());
    report("", outcome.error());
  }
  return {};
}

void Job::report(std::string_view path, const Error& error) {
  has_failed_ = true;
  const std::string name = join_path(subject_, path);
  warn(name.empty() ? error.message() : error.within(name).message());
}

void Job::warn(std::string_view message) {
  progress_.clear();
  console_.complain(message);
}

Status Job::print_bytes(std::string_view text) {
  constexpr size_t kOutputBufferBytes = 64 * kKiB;
  output_ += text;
  const bool is_due =
      output_.size() >= kOutputBufferBytes || (prints_to_terminal_ && text.ends_with('\n'));
  if (!is_due) return {};
  TRY(Interruption::check());
  return flush();
}

Status Job::print_name(std::string_view name, std::string_view ending) {
  if (prints_to_terminal_) {
    output_ += shell_quoted(name);
  } else {
    output_ += name;
  }
  return print_bytes(ending);
}

Status Job::flush() {
  if (output_failure_.ok() && !output_.empty()) {
    if (prints_to_terminal_) progress_.clear();
    const InterruptScope at_once(Interruption::check);
    output_failure_ =
        with_name("cannot write the output", ops::write_all(::fileno(console_.out), output_));
  }
  output_.clear();
  return output_failure_;
}

}  // namespace bigdir::cli
