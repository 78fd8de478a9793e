#include "ahead/core.h"

#include "base/blocking.h"

namespace bigdir::ahead {
namespace {

constexpr size_t kMaxCallerThreads = 256;
constexpr size_t kMaxCheckThreads = 4;
constexpr int kMaxTimeoutsWhileAlive = 20;
constexpr Duration kPatienceAtStop = std::chrono::milliseconds(300);

// Preferably a writable one, since a file's mode may forbid opening it again to truncate it.
std::shared_ptr<SourceFile> open_file_of(const Node& node) {
  std::shared_ptr<SourceFile> best;
  if (!node.body) return best;
  for (const Handle* handle : node.body->handles) {
    if (handle->file && (!best || handle->writes())) best = handle->file;
  }
  return best;
}

}  // namespace

struct Core::Errand {
  std::function<int(Turn&)> work;
  Turn turn;
  Claims::Ticket ticket;
  absl::InlinedVector<Ino, 2> held;
  Condition finished;
  bool done = false;
};

Core::Core(const AheadOptions& settings, std::unique_ptr<Source> connected, Environment& clock)
    : options(settings),
      source(std::move(connected)),
      environment(clock),
      cache(options, environment, front, source->has_stable_numbers()),
      guesser(options, cache, [this](Guess guess) { fetcher.launch(std::move(guess)); }),
      fetcher(*this),
      for_callers(kMaxCallerThreads),
      for_guesses(options.threads),
      for_checks_(kMaxCheckThreads) {
  source->on_reconnect([this] {
    const Lock lock(mutex);
    claims.revoke_unattended();
    cache.doubt_subtree(cache.tree.root());
    progress.notify_all();
  });
}

Result<Claims::Claim> Core::claim_for(std::initializer_list<Need> needs, Turn& turn) {
  Claims::Claim claim;
  Place* place = turn.places.data();
  for (const Need& need : needs) {
    const bool is_name = need.kind == Need::kName || need.kind == Need::kNameChange;
    const Node& subject = *TRY(is_name ? find_directory(need.ino, need.name) : find(need.ino));
    if (!is_name) claim.file = need.ino;
    if (need.kind == Need::kBytes) continue;
    const std::optional<std::string> path = cache.tree.path_of(subject);
    if (path) {
      claim.paths.push_back({join_path(*path, need.name), need.kind == Need::kNameChange});
    } else if (!open_file_of(subject)) {
      return Error(is_name && subject.removed_here ? ENOENT : ESTALE);
    }
    (place++)->path = path ? claim.paths.back().text : "";
  }
  return claim;
}

Status Core::take_turn(std::initializer_list<Need> needs, Errand& errand) {
  for (Claims::Claim claim = TRY(claim_for(needs, errand.turn));;) {
    errand.ticket = claims.add(std::move(claim));
    if (claims.may_start(errand.ticket)) break;
    const Status waited = await([&] {
      mutex.assume_held();
      return claims.may_start(errand.ticket);
    });
    // What it waited for may have moved its paths.
    Result<Claims::Claim> again = waited.ok() ? claim_for(needs, errand.turn) : waited.error();
    if (again.ok() && again->paths == errand.ticket->paths) break;
    claims.remove(errand.ticket);
    progress.notify_all();
    claim = TRY(std::move(again));
  }
  Place* place = errand.turn.places.data();
  for (const Need& need : needs) {
    if (need.kind == Need::kInode) place->file = open_file_of(node(need.ino));
    ++place;
    cache.tree.hold(node(need.ino));
    errand.held.push_back(need.ino);
  }
  errand.turn.since = cache.begin();
  return {};
}

Status Core::run(std::initializer_list<Need> needs, Patience patience,
                 std::function<int(Turn&)> work) {
  const BlockingScope blocking;
  const auto errand = std::make_shared<Errand>(std::move(work));
  const Lock lock(mutex);
  TRY(take_turn(needs, *errand));
  for_callers.post([this, errand] { carry_out(*errand); });
  for (int timeouts = 1;; ++timeouts) {
    if (Deadline(options.timeout).wait(errand->finished, mutex, [&] { return errand->done; })) {
      return {};
    }
    const bool goes_on =
        patience == Patience::kWhileAlive && timeouts < kMaxTimeoutsWhileAlive && source_answers();
    if (!goes_on && !errand->done) break;
  }
  errand->ticket->unattended = true;
  return timed_out();
}

void Core::carry_out(Errand& errand) {
  bool wanted = false;
  {
    const Lock lock(mutex);
    wanted = !errand.ticket->unattended;
  }
  const int code = wanted ? errand.work(errand.turn) : 0;
  // Either may hold the last reference to a file, whose closing may hang.
  errand.work = nullptr;
  errand.turn.places = {};
  {
    const Lock lock(mutex);
    if (errand.ticket->unattended && errand.turn.held_for_caller != kNoIno) {
      errand.held.push_back(errand.turn.held_for_caller);
    }
    for (const Ino ino : errand.held) {
      // The kernel answers ESTALE by looking the path up again, which must not hit the cache.
      if (code == ESTALE) cache.doubt_path(node(ino));
      cache.tree.release(node(ino), 1);
    }
    cache.tree.shrink();
    claims.remove(errand.ticket);
    errand.done = true;
  }
  errand.finished.notify_one();
  progress.notify_all();
}

void Core::finish_later(const Node& node, std::function<void()> work) {
  Claims::Claim claim{.file = node.ino(), .unattended = true};
  if (const std::optional<std::string> path = cache.tree.path_of(node)) claim.paths = {{*path}};
  for_callers.post([this, ticket = claims.add(std::move(claim)), work = std::move(work)]() mutable {
    std::exchange(work, nullptr)();
    const Lock lock(mutex);
    claims.remove(ticket);
    progress.notify_all();
  });
}

Status Core::await(absl::FunctionRef<bool()> done) {
  if (done()) return {};
  const BlockingScope blocking;
  if (Deadline(options.timeout).wait(progress, mutex, done)) return {};
  return timed_out();
}

bool Core::source_answers() {
  const auto answered = std::make_shared<bool>(false);
  for_checks_.post([this, answered] {
    const bool ok = source->usage().ok();
    const Lock lock(mutex);
    *answered = ok;
    progress.notify_all();
  });
  return Deadline(options.timeout).wait(progress, mutex, [&] { return *answered; });
}

Error Core::timed_out() {
  ++counters.timeouts;
  if (for_checks_.unfinished() < kMaxCheckThreads) {
    for_checks_.post([this] { source->reconnect(); });
  }
  return Error(ETIMEDOUT);
}

Result<Attr> Core::lookup(Ino dir, std::string_view name) {
  {
    const Lock lock(mutex);
    Node& directory = *TRY(find_directory(dir, name));
    guesser.looking_up(directory, name);
    Node* const known = cache.fresh_child(directory, name);
    const bool absent = known != nullptr ? !known->exists() : cache.is_absent(directory, name);
    counters.attributes.count(absent || known != nullptr);
    if (absent) return Error(ENOENT);
    if (known != nullptr) {
      counters.guesses_used += known->guessed || known->gleaned;
      known->guessed = known->gleaned = false;
      const Duration name_expires = cache.tree.name(directory, name, *known).expires;
      cache.tree.hold(*known);
      return cache.reply(*known, name_expires);
    }
  }
  return ask({{Need::kName, dir, name}}, [this, dir, name = std::string(name)](Turn& turn) {
    return fetch_name(turn, 0, dir, name, true);
  });
}

Result<Attr> Core::fetch_name(Turn& turn, size_t need, Ino dir, std::string_view name, bool hold) {
  const Result<Attr> found = source->stat(turn.places[need]);
  const Lock lock(mutex);
  if (found.code() == ENOENT) cache.learn_absence(node(dir), name, turn.since);
  Node& learned = cache.learn(node(dir), name, TRY(found), turn.since);
  learned.guessed = learned.gleaned = false;
  return hold ? hand_over(turn, learned, Tree::child(node(dir), name)->expires) : learned.attr;
}

Attr Core::hand_over(Turn& turn, Node& node, Duration name_expires) {
  cache.tree.hold(node);
  turn.held_for_caller = node.ino();
  return cache.reply(node, name_expires);
}

void Core::release(Ino ino, uint64_t holds) {
  const Lock lock(mutex);
  if (Node* const held = cache.tree.find(ino)) cache.tree.release(*held, holds);
  cache.tree.shrink();
}

Node& Core::node(Ino ino) {
  Node* const found = cache.tree.find(ino);
  CHECK(found != nullptr);
  return *found;
}

Result<Node*> Core::find(Ino ino) {
  Node* const found = cache.tree.find(ino);
  if (found == nullptr || !found->exists()) return Error(ESTALE);
  return found;
}

Result<Node*> Core::find_directory(Ino ino, std::string_view name) {
  Node* const found = TRY(find(ino));
  if (!found->directory) return Error(ENOTDIR);
  if (name.size() > kMaxNameBytes) return Error(ENAMETOOLONG);
  // Such a name could lead out of the source.
  if (name.empty() || name == "." || name == ".." ||
      name.find_first_of(std::string_view("/\0", 2)) != std::string_view::npos) {
    return Error(EINVAL);
  }
  return found;
}

bool Core::stop() {
  {
    const Lock lock(mutex);
    stopping = true;
  }
  const bool guesses_ended = for_guesses.wait_until_idle(kPatienceAtStop);
  {
    const Lock lock(mutex);
    cache.tree.drop_all_scans();
  }
  return guesses_ended && for_callers.wait_until_idle(kPatienceAtStop) &&
         for_checks_.wait_until_idle(kPatienceAtStop);
}

}  // namespace bigdir::ahead
