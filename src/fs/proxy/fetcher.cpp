#include "fs/proxy/fetcher.h"

#include "fs/proxy/core.h"
#include "fs/proxy/spelling.h"

namespace bigdir::proxy {
namespace {

constexpr size_t kMaxQueuedGuesses = 8192;
// A client answers from its own cache in microseconds, and no server does in less than this.
constexpr Duration kRoundTrip = std::chrono::microseconds(100);
constexpr size_t kGleanedAtOnce = 128;

bool wants_more(const Scan& scan) {
  return scan.stream && !scan.filling && !scan.failure && scan.end() <= scan.goal;
}

}  // namespace

void Fetcher::launch(Guess guess) {
  core_.mutex.assume_held();
  if (core_.stopping || core_.for_guesses.unfinished() >= kMaxQueuedGuesses) return;
  guess.tick = core_.cache.begin().tick;
  // Listings go first: until they are in, nothing below them can be guessed.
  const bool lists = guess.kind == Guess::kListing || guess.kind == Guess::kFirstEntries;
  ThreadPool::Task job = [this, guess = std::move(guess)] {
    run(guess);
    const Lock lock(core_.mutex);
    core_.cache.tree.shrink();
  };
  core_.for_guesses.submit(std::move(job), lists ? ThreadPool::kMedium : ThreadPool::kLow);
}

void Fetcher::run(const Guess& guess) {
  if (guess.kind == Guess::kFirstEntries) return guess_listing(guess.directory, 0);
  const Result<SourceAttr> attr = guess_attributes(guess);
  if (!attr.ok()) return;
  if (guess.kind == Guess::kTarget && S_ISLNK(attr->mode)) guess_target(guess, *attr);
  if (guess.kind == Guess::kContents && S_ISREG(attr->mode)) guess_contents(guess, *attr);
  if (guess.kind == Guess::kXattrs && attr->mode != 0) guess_xattrs(guess, *attr);
  if (guess.kind == Guess::kListing && S_ISDIR(attr->mode)) {
    guess_listing(attr->ino, std::numeric_limits<Ordinal>::max());
  }
  if (guess.kind == Guess::kType && S_ISDIR(attr->mode)) {
    const Lock lock(core_.mutex);
    core_.guesser.found_directory();
  }
}

std::optional<Fetcher::Attempt> Fetcher::begin(Ino directory, std::string_view name) {
  core_.mutex.assume_held();
  const Node* node = core_.stopping ? nullptr : core_.cache.tree.find(directory);
  if (node == nullptr) return std::nullopt;
  const Tree& tree = core_.cache.tree;
  std::optional<Place> place = name.empty() ? tree.place_of(*node) : tree.place_in(*node, name);
  if (!place) return std::nullopt;
  return Attempt{directory, std::string(name), *std::move(place), core_.cache.begin()};
}

Node* Fetcher::accept(const Attempt& attempt) {
  core_.mutex.assume_held();
  Node* const directory = core_.cache.tree.find(attempt.directory);
  const bool believable = directory != nullptr &&
                          !core_.claims.is_changing(folded_path(attempt.place.path)) &&
                          core_.cache.undisturbed(*directory, attempt.name, attempt.since);
  return believable ? directory : nullptr;
}

Node* Fetcher::learn(const Attempt& attempt, const Result<SourceAttr>& found) {
  core_.mutex.assume_held();
  Node* const directory = accept(attempt);
  if (directory == nullptr) return nullptr;
  if (found.code() == ENOENT) core_.cache.learn_absence(*directory, attempt.name, attempt.since);
  return found.ok() ? &core_.cache.learn(*directory, attempt.name, *found, attempt.since) : nullptr;
}

Result<SourceAttr> Fetcher::guess_attributes(const Guess& guess) {
  std::optional<Attempt> attempt;
  {
    const Lock lock(core_.mutex);
    attempt = begin(guess.directory, guess.name);
    if (!attempt) return Error(Error::kCancelled);
    if (const Node* known = core_.cache.fresh_child(core_.node(guess.directory), guess.name)) {
      return known->attr;
    }
    ++core_.counters.guesses;
  }
  const Result<SourceAttr> found = core_.source->stat(attempt->place);
  const Lock lock(core_.mutex);
  Node* const node = learn(*attempt, found);
  if (node == nullptr) return Error(Error::kCancelled);
  node->guessed = true;
  return node->attr;
}

void Fetcher::guess_target(const Guess& guess, const SourceAttr& link) {
  std::optional<Attempt> attempt;
  {
    const Lock lock(core_.mutex);
    attempt = begin(guess.directory, guess.name);
    if (!attempt) return;
    ++core_.counters.guesses;
  }
  attempt->place.inode = link.id;
  Result<std::string> target = core_.source->read_link(attempt->place);
  const Lock lock(core_.mutex);
  const Node* directory = accept(*attempt);
  Node* const node =
      directory != nullptr ? core_.cache.fresh_child(*directory, guess.name) : nullptr;
  if (!target.ok() || node == nullptr || node->ino() != link.ino) return;
  core_.cache.learn_contents(*node, target.take(), attempt->since);
  node->ensure_body().guessed = true;
}

void Fetcher::guess_xattrs(const Guess& guess, const SourceAttr& file) {
  std::optional<Attempt> attempt;
  std::vector<std::string> names;
  {
    const Lock lock(core_.mutex);
    attempt = begin(guess.directory, guess.name);
    const Node* const node = core_.cache.tree.find(file.ino);
    if (!attempt || node == nullptr) return;
    names = core_.guesser.xattrs_lacking(*node);
    core_.counters.guesses += !names.empty();
  }
  attempt->place.inode = file.id;
  for (const std::string& name : names) {
    const Result<std::string> answer = core_.source->get_xattr(attempt->place, name);
    const Lock lock(core_.mutex);
    Node* const node = core_.cache.tree.find(file.ino);
    if (node == nullptr || accept(*attempt) == nullptr) return;
    core_.cache.learn_xattr(*node, name, answer, attempt->since);
    if (node->xattrs) node->xattrs->guessed = true;
  }
}

void Fetcher::guess_contents(const Guess& guess, const Attr& file) {
  std::optional<Attempt> attempt;
  {
    const Lock lock(core_.mutex);
    attempt = begin(guess.directory, guess.name);
    Node* const node = core_.cache.tree.find(file.ino);
    if (!attempt || node == nullptr || file.size > core_.guesser.max_contents_bytes()) return;
    Body& body = node->ensure_body();
    if (body.loading || body.opened_tick > guess.tick || core_.cache.fresh_contents(*node)) return;
    body.loading = true;
    core_.cache.tree.hold(*node);
    ++core_.counters.guesses;
  }
  const Result<std::shared_ptr<SourceFile>> opened = core_.source->open(attempt->place, O_RDONLY);
  const Result<SourceAttr> found = opened.ok() ? (*opened)->stat() : opened.error();
  const bool fits = found.ok() && S_ISREG(found->mode) && found->size <= file.size;
  // One more, to notice a file that is longer than its size says.
  Result<std::string> bytes = fits ? (*opened)->read(0, found->size + 1) : Error(EFBIG);

  const Lock lock(core_.mutex);
  Node& node = core_.node(file.ino);
  if (bytes.ok() && bytes->size() == found->size && learn(*attempt, found) == &node &&
      core_.cache.is_fresh(node) && node.attr.size == found->size &&
      node.attr.mtime == found->mtime) {
    core_.cache.learn_contents(node, bytes.take(), attempt->since);
    node.body->guessed = true;
  }
  node.body->loading = false;
  core_.cache.tree.release(node, 1);
  core_.progress.notify_all();
}

Result<std::shared_ptr<SourceDirectory>> Fetcher::open_directory(const Place& place) {
  return core_.closed_by_crew<SourceDirectory>(TRY(core_.source->open_directory(place)));
}

void Fetcher::guess_listing(Ino ino, Ordinal goal) {
  std::optional<Attempt> attempt;
  std::shared_ptr<Scan> scan;
  {
    const Lock lock(core_.mutex);
    attempt = begin(ino, "");
    if (!attempt) return;
    Node& directory = core_.node(ino);
    const auto is_open = [](const std::weak_ptr<Scan>& weak) {
      const std::shared_ptr<Scan> other = weak.lock();
      return other && other->readers > 0;
    };
    if (core_.cache.fresh_scan(directory) ||
        std::ranges::any_of(directory.directory->scans, is_open)) {
      return;
    }
    ++core_.counters.guesses;
    scan = core_.cache.begin_scan(directory, core_.cache.tree.add_scan(directory));
    scan->guessed = true;
    scan->goal = std::min(goal, core_.guesser.max_entries_ahead());
  }
  Result<std::shared_ptr<SourceDirectory>> stream = open_directory(attempt->place);
  {
    const Lock lock(core_.mutex);
    if (stream.ok() && accept(*attempt) != nullptr) {
      scan->stream = stream.take();
    } else {
      scan->failure = Error(Error::kCancelled);
    }
    core_.progress.notify_all();
  }
  fill(ino, scan);
}

void Fetcher::start_filling(Ino directory, const std::shared_ptr<Scan>& scan) {
  core_.mutex.assume_held();
  if (core_.stopping || !wants_more(*scan)) return;
  ThreadPool::Task job = [this, directory, scan] { fill(directory, scan); };
  (scan->readers > 0 ? core_.for_callers : core_.for_guesses)
      .submit(std::move(job), ThreadPool::kHigh);
}

// Reads one batch. Another thread goes on to the next, while this one gleans.
void Fetcher::fill(Ino ino, const std::shared_ptr<Scan>& scan) {
  std::shared_ptr<SourceDirectory> stream;
  {
    const Lock lock(core_.mutex);
    if (core_.stopping || !wants_more(*scan)) return;
    scan->filling = true;
    stream = scan->stream;
  }
  const size_t buffer_bytes = std::min(128 * kKiB, core_.options.memory_bytes / 64);
  Result<std::vector<SourceEntry>> batch = stream->read(buffer_bytes);
  std::vector<std::string> names;
  {
    const Lock lock(core_.mutex);
    scan->filling = false;
    ++scan->rounds;
    core_.progress.notify_all();
    if (!batch.ok()) {
      scan->failure = batch.error();
      return;
    }
    const Ordinal from = scan->end();
    scan->extend(batch.take());
    if (scan->complete()) scan->stream = nullptr;
    Node* const directory = core_.cache.tree.find(ino);
    if (directory == nullptr || core_.stopping) return;
    start_filling(ino, scan);
    if (scan->readers == 0 && !wants_more(*scan)) core_.cache.tree.park_scan(*directory, scan);
    names = names_to_glean(*directory, *scan, from);
    core_.guesser.scan_grew(*directory, *scan, from);
    core_.cache.tree.shrink();
  }
  glean(ino, *stream, names);
}

std::vector<std::string> Fetcher::names_to_glean(const Node& directory, const Scan& scan,
                                                 Ordinal from) {
  core_.mutex.assume_held();
  std::vector<std::string> names;
  const uint64_t allowed = from < scan.end() ? core_.guesser.may_glean(from) : 0;
  for (Ordinal ordinal = from; ordinal < scan.end() && names.size() < allowed; ++ordinal) {
    const Scan::Entry& entry = scan[ordinal];
    if (entry.type != kUnknownType && core_.cache.fresh_child(directory, entry.name) == nullptr) {
      names.push_back(entry.name);
    }
  }
  return names;
}

void Fetcher::glean(Ino ino, SourceDirectory& stream, const std::vector<std::string>& names) {
  if (names.empty()) return;
  size_t taken = 0;
  size_t slow = 0;
  // A thread that loses its processor looks slow too, now and then.
  const auto pays = [&] { return slow < 3 + taken / 16; };
  while (taken < names.size() && pays()) {
    std::optional<Attempt> attempt;
    {
      const Lock lock(core_.mutex);
      attempt = begin(ino, "");
      if (!attempt) return;
    }
    const size_t first = taken;
    std::vector<Result<SourceAttr>> found;
    for (; taken < names.size() && found.size() < kGleanedAtOnce && pays(); ++taken) {
      const Duration start = core_.environment.uptime();
      found.push_back(stream.stat(names[taken]));
      slow += core_.environment.uptime() - start > kRoundTrip;
    }
    const Lock lock(core_.mutex);
    for (size_t i = 0; i < found.size(); ++i) {
      const std::string& name = names[first + i];
      Node* const node =
          learn({ino, name, {join_path(attempt->place.path, name)}, attempt->since}, found[i]);
      if (node != nullptr) node->gleaned = true;
    }
    core_.counters.guesses += found.size();
    core_.cache.tree.shrink();
  }
  const Lock lock(core_.mutex);
  core_.guesser.gleaned(taken, 2 * slow > taken);
}

Status Fetcher::confirm_names(Ino ino) {
  std::vector<Attempt> attempts;
  {
    const Lock lock(core_.mutex);
    for (const Node::Name& name : core_.node(ino).names) {
      if (auto attempt = begin(name.directory->ino(), name.text)) attempts.push_back(*attempt);
    }
  }
  Status confirmed;
  for (const Attempt& attempt : attempts) {
    const Result<SourceAttr> found = core_.source->stat(attempt.place);
    // A name that may not be reached is not the one that the caller means.
    if (found.code() == EACCES) continue;
    if (!found.ok() && found.code() != ENOENT && !found.is(Error::kStale)) return found.error();
    const Lock lock(core_.mutex);
    if (found.ok() && Cache::is_same_file(core_.node(ino), *found)) continue;
    confirmed = Error(Error::kStale);
    if (!found.is(Error::kStale)) {
      learn(attempt, found);
    } else if (Node* const directory = accept(attempt)) {
      core_.cache.tree.unname(*directory, attempt.name);
    }
  }
  return confirmed;
}

}  // namespace bigdir::proxy
