#pragma once

#include <initializer_list>

#include "base/thread_pool.h"
#include "fs/proxy/claims.h"
#include "fs/proxy/fetcher.h"
#include "fs/proxy/pins.h"

namespace bigdir::proxy {

// What a request is about.
struct Need {
  enum Kind : uint8_t {
    kInode,       // Through an open file if it has one, and its path if it has one.
    kBytes,       // Through a file that the request brings itself.
    kAppend,      // The same, to add to its end.
    kName,        // In the directory `ino`.
    kNameChange,  // The same, to make, remove or replace.
  };

  Kind kind;
  Ino ino;
  std::string_view name;
};

// What a request works with, once nothing stands in its way. The inodes that it needs are held.
struct Turn {
  std::array<Place, 2> places;  // By need.
  Moment since;
  Ino held_for_caller = kNoIno;  // Released if the caller has given up.
};

enum class Patience : uint8_t {
  kTimeout,
  kWhileAlive,  // For what may rightly take minutes: as long as the source answers something else.
};

struct HitRate {
  void count(bool hit) { ++(hit ? hits : misses); }

  uint64_t hits = 0;
  uint64_t misses = 0;
};

struct Counters {
  HitRate attributes;
  HitRate listings;
  HitRate contents;
  HitRate xattrs;
  uint64_t guesses = 0;
  uint64_t guesses_used = 0;
  uint64_t timeouts = 0;
};

// The state that a filesystem, its open files and its threads share. A caller never touches the
// source itself, since the source may hang: it has a crew do that, and can give up waiting.
class Core {
 public:
  Core(const AheadOptions& settings, std::unique_ptr<Source> connected, Environment& clock);

  // Runs `work(Turn&)` on a crew's thread and returns its Result, ETIMEDOUT or an interrupt's
  // error. Since it may outlive this call, `work` must own what it uses, and itself tell the cache
  // what it did.
  template <class Work>
  auto ask(std::initializer_list<Need> needs, Work work, Patience patience = Patience::kTimeout) {
    using Answer = std::invoke_result_t<Work, Turn&>;
    const auto answer = std::make_shared<std::optional<Answer>>();
    const Status asked = run(needs, patience, [answer, work = std::move(work)](Turn& turn) {
      return answer->emplace(work(turn)).code();
    });
    return asked.ok() ? std::move(**answer) : Answer(asked.error());
  }

  // Runs `work` in the background. Later requests about the node, or its name, wait for it.
  void finish_later(const Node& node, std::function<void()> work) REQUIRES(mutex);

  // The same object. Its last owner may drop it anywhere, though closing may hang.
  template <class T>
  std::shared_ptr<T> closed_by_crew(std::shared_ptr<T> object) {
    T* const pointer = object.get();
    return {pointer, [this, object = std::move(object)](T* /*pointer*/) mutable {
              for_callers.submit([last = std::move(object)] {});
            }};
  }

  // Waits for `progress` until `done` holds, or else fails as `ask` does.
  Status await(absl::FunctionRef<bool()> done) REQUIRES(mutex);

  Result<Attr> lookup(Ino dir, std::string_view name) EXCLUDES(mutex);
  // Call before a reply with the inode's attributes, which lets the kernel go on using its pages.
  void check_pages(Ino ino) EXCLUDES(mutex);
  // Learns the name from the source, in a turn that has claimed it.
  Result<Attr> fetch_name(Turn& turn, size_t need, Ino dir, std::string_view name, bool hold)
      EXCLUDES(mutex);
  void release(Ino ino, uint64_t holds) EXCLUDES(mutex);
  // The reply for a node that the caller is to hold once more.
  Attr hand_over(Turn& turn, Node& node, Duration name_expires) REQUIRES(mutex);

  // A node that is held, by a turn or an open file.
  Node& node(Ino ino) REQUIRES(mutex);
  // A node that a caller has named, rightly or not.
  Result<Node*> find(Ino ino) REQUIRES(mutex);
  Result<Node*> find_directory(Ino ino, std::string_view name) REQUIRES(mutex);

  // Ends all background work. False if some of it is stuck: this must then never be destroyed.
  bool stop() EXCLUDES(mutex);

  const AheadOptions options;
  const std::unique_ptr<Source> source;
  Environment& environment;
  const uint32_t generation;  // As Traits::generation. Nodes are numbered afresh in each mount.
  FrontLink front;

  Mutex mutex;
  Condition progress;  // A claim has ended, or a scan or a file's contents have come in.
  Cache cache GUARDED_BY(mutex);
  Claims claims GUARDED_BY(mutex);
  Guesser guesser GUARDED_BY(mutex);
  Counters counters GUARDED_BY(mutex);
  bool stopping GUARDED_BY(mutex) = false;
  Fetcher fetcher;

  // Apart, so that a caller's request never waits for a thread that is busy guessing.
  ThreadPool for_callers;
  ThreadPool for_guesses;
  Pinner pinner;

 private:
  struct Errand;

  Status run(std::initializer_list<Need> needs, Patience patience, std::function<int(Turn&)> work)
      EXCLUDES(mutex);
  Result<Claims::Claim> claim_for(std::initializer_list<Need> needs) REQUIRES(mutex);
  std::optional<Place> place_for(const Need& need) REQUIRES(mutex);
  Status take_turn(std::initializer_list<Need> needs, Errand& errand) REQUIRES(mutex);
  void carry_out(Errand& errand) EXCLUDES(mutex);
  Status wait(Condition& condition, absl::FunctionRef<bool()> done) REQUIRES(mutex);
  Status check_source(absl::FunctionRef<bool()> done) REQUIRES(mutex);
  Error give_up(Error why) REQUIRES(mutex);

  ThreadPool for_checks_;
  ThreadPool for_reconnecting_{"bigdir-reopen", 1};
};

}  // namespace bigdir::proxy
