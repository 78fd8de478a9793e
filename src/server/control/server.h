#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <span>
#include <thread>

#include "base/mutex.h"
#include "server/control/socket.h"

namespace bigdir {

// One run of a command, as its handler sees it.
class ControlCall {
 public:
  ControlCall(const ControlSocket& socket, const Peer& peer, std::span<const std::string> arguments)
      : socket_(socket), peer_(peer), arguments_(arguments) {}

  const Peer& peer() const { return peer_; }
  const ControlSocket& socket() const { return socket_; }
  std::span<const std::string> arguments() const { return arguments_; }
  // Fails if the client has gone.
  Status output(ControlSocket::Message words) const;
  // Long work should stop soon after this turns true: the client has gone, or the mount is ending.
  bool cancelled() const { return socket_.ready(Duration::zero()); }

 private:
  const ControlSocket& socket_;
  const Peer& peer_;
  std::span<const std::string> arguments_;
};

struct ControlCommand {
  std::string name;
  std::function<Status(const ControlCall&)> run;
  // Whether users other than the owner and root may call. `run` must then do only what the peer's
  // own permissions allow.
  bool open_to_others = false;
  // Whether it may still run after `drain`. It must then keep off the filesystem, and end by
  // itself.
  bool outlives_drain = false;
  // Beyond this, calls wait their turn. If too many wait, or no turn comes, they get EBUSY.
  // Other users get at most half of the turns, so they cannot lock the owner out.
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
  bool has_turn(const Client& client, const ControlCommand& command) const REQUIRES(mutex_);
  Status await_turn(Client& client, const ControlCommand& command) REQUIRES(mutex_);
  Status run(Client& client, const ControlSocket::Message& request);

  UniqueFd listener_;
  const std::vector<ControlCommand> commands_;
  const bool others_may_connect_;

  Mutex mutex_;
  Condition changed_;
  std::list<Client> clients_ GUARDED_BY(mutex_);
  bool draining_ GUARDED_BY(mutex_) = false;
};

}  // namespace bigdir
