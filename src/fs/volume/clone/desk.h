#pragma once

#include "fs/volume/clone/clerk.h"

namespace bigdir::cloning {

// Has requests served by whoever writes a volume. That is this process if it gets the lock, and it
// then serves the others that wait too. Otherwise they go through the inbox.
class Desk {
 public:
  // Calls `use`, and lets the volume go.
  static Status visit(Site& site, const std::string& location,
                      absl::FunctionRef<Status(Desk&)> use);

  // For reading beside a writer.
  Backend& volume() const { return *reader_; }
  // Waits for as long as the volume has a writer that does not answer.
  Result<Reply> ask(const Request& request);
  // Removes the messages about a clone that killed processes have left.
  void tidy(uint64_t pin);

 private:
  Desk(Site& site, std::string location) : site_(site), location_(std::move(location)) {}

  // False if another has it.
  Result<bool> try_to_write();
  Result<Reply> await_reply(const Request& request, const std::string& stem);
  void leave();

  Site& site_;
  const std::string location_;
  std::unique_ptr<Backend> reader_;
  std::unique_ptr<Inbox> inbox_;
  std::unique_ptr<LocalFilesystem> fs_;
  std::optional<Clerk> clerk_;
};

}  // namespace bigdir::cloning
