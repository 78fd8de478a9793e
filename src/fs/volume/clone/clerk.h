#pragma once

#include "base/worker.h"
#include "fs/volume/clone/merge.h"
#include "fs/volume/clone/messages.h"
#include "fs/volume/clone/site.h"

namespace bigdir::cloning {

// Makes pins, merges and releases for whoever asks, in the process that writes the volume. One
// thread at a time.
class Clerk {
 public:
  // A resident keeps the volume for long. Others leave the clones that they cannot reach to the
  // next writer, which may be the one who asked.
  enum class Stay : bool { kPassing, kResident };

  Clerk(Site& site, std::string location, OpenParent parent, Stay stay)
      : site_(site), location_(std::move(location)), parent_(std::move(parent)), stay_(stay) {}

  ~Clerk() { cancel_waiting(); }

  Result<Reply> serve(const Request& request);
  // Serves some of the requests that wait. Returns how many it answered.
  Result<size_t> serve_inbox();
  // The same for all of them, if the bell has been rung.
  Result<size_t> answer_bell();

  // From now on a thread does that.
  void start();
  // Waits for a merge that is under way.
  void stop() {
    cancel_waiting();
    worker_.stop();
  }

 private:
  struct Letter {
    std::string stem;
    Request request;
  };

  Result<Inbox*> inbox();
  Result<std::vector<Letter>> read_letters(const std::vector<std::string>& names);
  // Pins of one snapshot share a checkpoint, and so do releases.
  Status change_pins(std::span<const Request> requests);
  Result<Reply> reply_after_change(const Request& request);
  Result<Reply> merge(const Request& request);
  Result<bool> answer(const Letter& letter, const Result<Reply>& reply);
  NextRun watch();
  void cancel_waiting();

  Site& site_;
  const std::string location_;
  const OpenParent parent_;
  const Stay stay_;
  std::unique_ptr<Inbox> inbox_;
  Inbox* watched_ = nullptr;  // The same, for a file. It is set before the thread starts.
  std::optional<Duration> last_served_;
  bool has_waited_ = false;
  bool is_failing_ = false;
  Worker worker_;
};

}  // namespace bigdir::cloning
