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
constexpr ptrdiff_t kMaxWaitersPerSlot = 32;
// Breaks a deadlock: a running command may be at one end of a pipe, and a waiting one at the other.
constexpr std::chrono::seconds kSlotTimeout{60};
constexpr std::chrono::seconds kShutdownTimeout{5};

Error too_many_clients() { return {EBUSY, "its server has too many clients"}; }
Error not_the_owner() { return {EPERM, "only the user who mounted it, or root, may do that"}; }

}  // namespace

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
    while (std::ranges::any_of(clients_, awaited) && changed_.wait_for(mutex_, kShutdownTimeout)) {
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
  // When descriptors run out the listener stays readable. Sleep, or the caller would spin.
  if (!fd.valid()) return std::this_thread::sleep_for(std::chrono::milliseconds(10));
  add_client(ControlSocket(std::move(fd)));
}

void ControlServer::add_client(ControlSocket socket) {
  Result<Peer> peer = socket.peer();
  if (!peer.ok()) return;
  const bool trusted = peer->uid == 0 || peer->uid == ::geteuid();

  const Lock lock(mutex_);
  std::erase_if(clients_, [](Client& client) {
    if (client.finished) client.thread.join();
    return client.finished;
  });
  const Status admitted = admit(trusted);
  if (!socket.send_status(admitted).ok() || !admitted.ok()) return;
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
  const auto blocks_drain = [](const Client& client) {
    return client.running != nullptr && !client.running->outlives_drain;
  };
  const Lock lock(mutex_);
  draining_ = true;
  changed_.notify_all();
  for (const Client& client : clients_) {
    if (blocks_drain(client)) client.socket.hang_up();
  }
  while (std::ranges::any_of(clients_, blocks_drain)) changed_.wait(mutex_);
}

void ControlServer::serve(Client& client) {
  for (std::string request;;) {
    UniqueFd descriptor;
    const Result<bool> is_data = client.socket.receive(request, kMaxCommandBytes, &descriptor);
    if (!is_data.ok() || !*is_data) break;
    if (!client.socket.send_status(run(client, request, std::move(descriptor))).ok()) break;
  }
  const Lock lock(mutex_);
  client.finished = true;
  changed_.notify_all();
}

bool ControlServer::has_slot(const Client& client, const ControlCommand& command) const {
  const ptrdiff_t slots = command.max_running;
  if (std::ranges::count(clients_, &command, &Client::running) >= slots) return false;
  const auto is_others = [&](const Client& one) { return one.running == &command && !one.trusted; };
  return client.trusted || std::ranges::count_if(clients_, is_others) < slots / 2;
}

Status ControlServer::await_slot(Client& client, const ControlCommand& command) {
  const ptrdiff_t slots = command.max_running;
  while (!draining_ || command.outlives_drain) {
    if (has_slot(client, command)) return {};
    if (std::ranges::count(clients_, &command, &Client::awaited) >= kMaxWaitersPerSlot * slots) {
      return too_many_clients();
    }
    client.awaited = &command;
    const bool changed = changed_.wait_for(mutex_, kSlotTimeout);
    client.awaited = nullptr;
    if (!changed) return too_many_clients();
  }
  return Error(ESHUTDOWN, "it is being unmounted");
}

Status ControlServer::run(Client& client, std::string_view request, UniqueFd descriptor) {
  const Words words = TRY(decode_words(request));
  const auto command = std::ranges::find(commands_, words[0], &ControlCommand::name);
  if (command == commands_.end()) {
    return Error(ENOTSUP, fmt::format("its server has no command '{:.40}'", words[0]));
  }
  if (!client.trusted && !command->open_to_others) return not_the_owner();
  {
    const Lock lock(mutex_);
    TRY(await_slot(client, *command));
    client.running = &*command;
  }
  const ControlCall call{client.socket, client.peer, std::span(words).subspan(1), descriptor};
  const InterruptScope scope(
      [&] { return call.cancelled() ? Error(Error::kInterrupted, "interrupted") : Status(); });
  Status outcome = command->run(call);
  const Lock lock(mutex_);
  client.running = nullptr;
  changed_.notify_all();
  return outcome;
}

}  // namespace bigdir
