#pragma once

#include <functional>
#include <list>
#include <span>
#include <thread>

#include "base/mutex.h"
#include "server/control/socket.h"

namespace bigdir {

// One run of a command, as its handler sees it.
struct ControlCall {
  // Fails if the client has gone.
  Status output(const Words& words) const { return socket.send(encode_words(words)); }
  // Long work should stop soon after this turns true: the client has gone, or the mount is ending.
  bool cancelled() const { return socket.ready(Duration::zero()); }

  const ControlSocket& socket;
  const Peer& peer;
  std::span<const std::string> arguments;
  UniqueFd& descriptor;  // Valid if one came with the command.
};

struct ControlCommand {
  std::string name;
  std::function<Status(const ControlCall&)> run;
  // Whether users other than the owner and root may call. `run` must then do only what the peer's
  // own permissions allow.
  bool open_to_others = false;
  // Whether it may still run after `drain`. It must then not use the filesystem, and must end by
  // itself.
  bool outlives_drain = false;
  // Further calls wait for a slot. If too many wait, or none comes free, they get EBUSY. Other
  // users get at most half of the slots, so they cannot lock the owner out.
  unsigned max_running = 32;
};

// Runs commands for clients, each client on a thread of its own. A command's waits are interrupted
// once its call is cancelled. One thread calls the methods.
class ControlServer {
 public:
  // `others_may_connect` admits users other than the owner of this process and root.
  ControlServer(UniqueFd listener, std::vector<ControlCommand> commands, bool others_may_connect);
  // Gives the owner's clients a moment to finish, then hangs up on them.
  ~ControlServer();

  // Call `accept` whenever this is readable.
  int listener() const { return listener_.get(); }
  void accept();
  // Serves one that was reached in another way. Any thread may call.
  void add_client(ControlSocket socket);
  // Stops listening, cancels the commands that are running, waits for them and refuses new ones.
  void drain();

 private:
  struct Client {
    ControlSocket socket;
    Peer peer;
    bool trusted = false;
    const ControlCommand* running = nullptr;
    const ControlCommand* awaited = nullptr;
    bool finished = false;
    std::thread thread;
  };

  Status admit(bool trusted) REQUIRES(mutex_);
  void serve(Client& client);
  bool has_slot(const Client& client, const ControlCommand& command) const REQUIRES(mutex_);
  Status await_slot(Client& client, const ControlCommand& command) REQUIRES(mutex_);
  Status run(Client& client, std::string_view request, UniqueFd descriptor);

  UniqueFd listener_;
  const std::vector<ControlCommand> commands_;
  const bool others_may_connect_;

  Mutex mutex_;
  Condition changed_;
  std::list<Client> clients_ GUARDED_BY(mutex_);
  bool draining_ GUARDED_BY(mutex_) = false;
};

}  // namespace bigdir
