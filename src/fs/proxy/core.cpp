#include "fs/proxy/core.h"

#include <algorithm>

#include "base/blocking.h"
#include "base/wait.h"
#include "fs/proxy/spelling.h"

namespace bigdir::proxy {
namespace {

constexpr size_t kMaxCallerThreads = 256;
constexpr size_t kMaxCheckThreads = 4;
constexpr int kMaxTimeoutsWhileAlive = 20;
constexpr Duration kPatienceAtStop = std::chrono::milliseconds(300);

bool may_not_be_repeated(const Need& need) {
  return need.kind == Need::kNameChange || need.kind == Need::kAppend;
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
      generation(static_cast<uint32_t>(environment.random())),
      cache(options, environment, front),
      guesser(options, cache, [this](Guess guess) { fetcher.launch(std::move(guess)); }),
      fetcher(*this),
      for_callers("bigdir-source", kMaxCallerThreads),
      for_guesses("bigdir-prefetch", options.threads),
      pinner(*this),
      for_checks_("bigdir-probe", kMaxCheckThreads) {
  source->on_reconnect([this] {
    const Lock lock(mutex);
    claims.revoke_unattended();
    cache.source_moved();
    for (ThreadPool* const pool : {&for_callers, &for_guesses, &for_checks_})
      pool->abandon_running();
    progress.notify_all();
  });
}

Result<Claims::Claim> Core::claim_for(std::initializer_list<Need> needs) {
  Claims::Claim claim;
  for (const Need& need : needs) {
    const bool is_name = need.kind == Need::kName || need.kind == Need::kNameChange;
    const Node& subject = *TRY(is_name ? find_directory(need.ino, need.name) : find(need.ino));
    if (!is_name) claim.file = need.ino;
    if (need.kind == Need::kBytes || need.kind == Need::kAppend) continue;
    if (is_name && subject.removed_here) return Error(ENOENT);
    const std::optional<Place> place = place_for(need);
    if (!place) return Error(Error::kStale);
    claim.paths.push_back({folded_path(place->path), need.kind == Need::kNameChange});
  }
  return claim;
}

// Under the lock, a file that this refers to is open through a handle too, so it closes nothing.
std::optional<Place> Core::place_for(const Need& need) {
  if (need.kind == Need::kBytes || need.kind == Need::kAppend) return Place();
  return need.kind == Need::kInode ? cache.tree.place_of(node(need.ino))
                                   : cache.tree.place_in(node(need.ino), need.name);
}

Status Core::take_turn(std::initializer_list<Need> needs, Errand& errand) {
  for (Claims::Claim claim = TRY(claim_for(needs));;) {
    errand.ticket = claims.add(std::move(claim));
    if (claims.may_start(errand.ticket)) break;
    const Status waited = await([&] {
      mutex.assume_held();
      return claims.may_start(errand.ticket);
    });
    // What it waited for may have moved its paths.
    Result<Claims::Claim> again = waited.ok() ? claim_for(needs) : waited.error();
    if (again.ok() && again->paths == errand.ticket->paths) break;
    claims.remove(errand.ticket);
    progress.notify_all();
    claim = TRY(std::move(again));
  }
  Place* place = errand.turn.places.data();
  for (const Need& need : needs) {
    *place++ = *place_for(need);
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
  for_callers.submit([this, errand] { carry_out(*errand); });
  for (int timeouts = 1;; ++timeouts) {
    Status waited = wait(errand->finished, [&] { return errand->done; });
    if (waited.is(Error::kTimedOut) && patience == Patience::kWhileAlive &&
        timeouts < kMaxTimeoutsWhileAlive) {
      waited = check_source([&] { return errand->done; });
    }
    if (errand->done) return {};
    if (waited.ok()) continue;
    errand->ticket->unattended = true;
    // A program repeats a call after EINTR, and this one may yet take effect.
    if (waited.is(Error::kInterrupted) && std::ranges::any_of(needs, may_not_be_repeated))
      return Error(Error::kTimedOut);
    return give_up(waited.error());
  }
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
  if (const auto place = cache.tree.place_of(node)) claim.paths = {{folded_path(place->path)}};
  for_callers.submit(
      [this, ticket = claims.add(std::move(claim)), work = std::move(work)]() mutable {
        std::exchange(work, nullptr)();
        const Lock lock(mutex);
        claims.remove(ticket);
        progress.notify_all();
      });
}

Status Core::await(absl::FunctionRef<bool()> done) {
  if (done()) return {};
  const BlockingScope blocking;
  const Status waited = wait(progress, done);
  return waited.ok() ? waited : give_up(waited.error());
}

// A request that is answered promptly is never interrupted.
Status Core::wait(Condition& condition, absl::FunctionRef<bool()> done) {
  return wait_until(condition, mutex, done, options.timeout);
}

// Waits until the source answers something, or `done` holds.
Status Core::check_source(absl::FunctionRef<bool()> done) {
  const auto answered = std::make_shared<bool>(false);
  for_checks_.submit([this, answered] {
    const bool ok = source->usage().ok();
    const Lock lock(mutex);
    *answered = ok;
    progress.notify_all();
  });
  return wait(progress, [&] { return *answered || done(); });
}

Error Core::give_up(Error why) {
  if (!why.is(Error::kTimedOut)) return why;
  ++counters.timeouts;
  // Looking for a new mount may hang in the old one, and is then worth another try only later.
  if (source->mounts_changed()) for_reconnecting_.abandon_running();
  for_reconnecting_.try_submit([this] { source->reconnect(); });
  return why;
}

void Core::check_pages(Ino ino) {
  {
    const Lock lock(mutex);
    Node* const known = cache.tree.find(ino);
    if (known == nullptr || !cache.pages_lapse(*known)) return;
  }
  front.tell([&](FrontCache& kernel) { kernel.drop_contents(ino); });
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
  const Result<SourceAttr> found = source->stat(turn.places[need]);
  const Lock lock(mutex);
  if (found.code() == ENOENT) cache.learn_absence(node(dir), name, turn.since);
  Node& learned = cache.learn(node(dir), name, TRY(found), turn.since);
  learned.guessed = learned.gleaned = false;
  const Duration name_expires = Tree::child(node(dir), name)->expires;
  return hold ? hand_over(turn, learned, name_expires) : cache.reply(learned, name_expires);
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
  if (found == nullptr || !found->exists()) return Error(Error::kStale);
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
  const bool guesses_ended =
      for_guesses.wait_until_idle(kPatienceAtStop) && pinner.stop(kPatienceAtStop);
  {
    const Lock lock(mutex);
    cache.tree.drop_all_scans();
    cache.tree.unpin_all();
  }
  return guesses_ended && for_callers.wait_until_idle(kPatienceAtStop) &&
         for_checks_.wait_until_idle(kPatienceAtStop) &&
         for_reconnecting_.wait_until_idle(kPatienceAtStop);
}

}  // namespace bigdir::proxy
