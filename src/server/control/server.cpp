#include "server/control/server.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/interrupt.h"

namespace bigdir {
namespace {

// Each costs a thread. The owner is not counted, so others cannot lock the owner out.
constexpr ptrdiff_t kMaxOtherUsersClients = 32;
constexpr size_t kMaxClients = 4096;
constexpr ptrdiff_t kMaxWaitersPerTurn = 32;
// Those who run may be waiting for those who wait, at the other end of a pipe.
constexpr std::chrono::seconds kTurnLimit{60};
constexpr std::chrono::seconds kFarewellLimit{5};

Error too_many_clients() { return {EBUSY, "its server has too many clients"}; }
Error not_the_owner() { return {EPERM, "only the user who mounted it, or root, may do that"}; }

}  // namespace

Status ControlCall::output(ControlSocket::Message words) const {
  words.emplace(words.begin(), kOutputWord);
  return socket_.send(words);
}

ControlServer::ControlServer(UniqueFd listener, std::vector<ControlCommand> commands,
                             bool others_may_connect)
    : listener_(std::move(listener)),
      commands_(std::move(commands)),
      others_may_connect_(others_may_connect) {}

ControlServer::~ControlServer() {
  drain();
  std::list<Client> clients;
  {
    const Lock lock(mutex_);
    const auto awaited = [](const Client& client) { return client.trusted && !client.finished; };
    while (std::ranges::any_of(clients_, awaited) && changed_.wait_for(mutex_, kFarewellLimit)) {
    }
    clients.swap(clients_);
  }
  for (Client& client : clients) {
    client.socket.hang_up();
    client.thread.join();
  }
}

void ControlServer::accept() {
  UniqueFd fd(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  // Out of descriptors, the listener stays readable, and the caller would come straight back.
  if (!fd.valid()) return std::this_thread::sleep_for(std::chrono::milliseconds(10));
  ControlSocket socket(std::move(fd));
  Result<Peer> peer = socket.peer();
  if (!peer.ok()) return;
  const bool trusted = peer->uid == 0 || peer->uid == ::geteuid();

  const Lock lock(mutex_);
  std::erase_if(clients_, [](Client& client) {
    if (client.finished) client.thread.join();
    return client.finished;
  });
  const Status admitted = admit(trusted);
  if (!socket.send_outcome(admitted).ok() || !admitted.ok()) return;
  clients_.push_back({.socket = std::move(socket), .peer = peer.take(), .trusted = trusted});
  try {
    clients_.back().thread = std::thread(&ControlServer::serve, this, std::ref(clients_.back()));
  } catch (const std::system_error&) {
    clients_.pop_back();
  }
}

Status ControlServer::admit(bool trusted) {
  if (clients_.size() >= kMaxClients) return too_many_clients();
  if (trusted) return {};
  if (!others_may_connect_ || std::ranges::none_of(commands_, &ControlCommand::open_to_others)) {
    return not_the_owner();
  }
  if (std::ranges::count(clients_, false, &Client::trusted) >= kMaxOtherUsersClients) {
    return too_many_clients();
  }
  return {};
}

void ControlServer::drain() {
  listener_ = UniqueFd();
  const auto in_the_way = [](const Client& client) {
    return client.running != nullptr && !client.running->outlives_drain;
  };
  const Lock lock(mutex_);
  draining_ = true;
  changed_.notify_all();
  for (const Client& client : clients_) {
    if (in_the_way(client)) client.socket.hang_up();
  }
  while (std::ranges::any_of(clients_, in_the_way)) changed_.wait(mutex_);
}

void ControlServer::serve(Client& client) {
  while (true) {
    const Result<ControlSocket::Message> request = client.socket.receive();
    if (!request.ok() || !client.socket.send_outcome(run(client, *request)).ok()) break;
  }
  const Lock lock(mutex_);
  client.finished = true;
  changed_.notify_all();
}

bool ControlServer::has_turn(const Client& client, const ControlCommand& command) const {
  const ptrdiff_t turns = command.max_running;
  if (std::ranges::count(clients_, &command, &Client::running) >= turns) return false;
  const auto is_others = [&](const Client& one) { return one.running == &command && !one.trusted; };
  return client.trusted || std::ranges::count_if(clients_, is_others) < turns / 2;
}

Status ControlServer::await_turn(Client& client, const ControlCommand& command) {
  const ptrdiff_t turns = command.max_running;
  while (!draining_ || command.outlives_drain) {
    if (has_turn(client, command)) return {};
    if (std::ranges::count(clients_, &command, &Client::awaited) >= kMaxWaitersPerTurn * turns) {
      return too_many_clients();
    }
    client.awaited = &command;
    const bool changed = changed_.wait_for(mutex_, kTurnLimit);
    client.awaited = nullptr;
    if (!changed) return too_many_clients();
  }
  return Error(ESHUTDOWN, "it is being unmounted");
}

Status ControlServer::run(Client& client, const ControlSocket::Message& request) {
  const auto command = std::ranges::find(commands_, request[0], &ControlCommand::name);
  if (command == commands_.end()) {
    return Error(ENOTSUP, fmt::format("its server has no command '{:.40}'", request[0]));
  }
  if (!client.trusted && !command->open_to_others) return not_the_owner();
  {
    const Lock lock(mutex_);
    TRY(await_turn(client, *command));
    client.running = &*command;
  }
  const ControlCall call(client.socket, client.peer, std::span(request).subspan(1));
  const InterruptScope scope(
      [&] { return call.cancelled() ? Error(Error::kInterrupted, "interrupted") : Status(); });
  Status outcome = command->run(call);
  const Lock lock(mutex_);
  client.running = nullptr;
  changed_.notify_all();
  return outcome;
}

}  // namespace bigdir
