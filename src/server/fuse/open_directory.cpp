#include "server/fuse/open_directory.h"

#include "base/interrupt.h"
#include "base/wait.h"

namespace bigdir::fuse {
namespace {

// Names without attributes come in runs that start this short and double, so that a caller who
// does want attributes is detected after few lookups.
constexpr uint64_t kMinBareRun = 192;
// The kernel's inodes for this many are still in the CPU's cache when the caller stats them.
constexpr uint64_t kMaxFullRun = 384;
constexpr unsigned kMaxPreparedListings = 16;
constexpr Duration kLongestPreparation = std::chrono::seconds(1);

// Attributes carry lookup counts, so they are only loaded into the caches. A listing of its own
// does that, and the next request need not wait for it.
Status read_ahead(Filesystem& fs, Ino dir, Position after) {
  uint64_t entries = 0;
  return TRY(fs.open_dir(kKernelCaller, dir))
      ->read(after, Detail::kAttributes,
             [&](const ListedEntry& /*entry*/) { return ++entries < kMaxFullRun; });
}

}  // namespace

// A lock whose wait can be interrupted, since the work ahead may have met an outage.
class OpenDirectory::Turn {
 public:
  explicit Turn(OpenDirectory& directory) : directory_(directory) {}
  ~Turn() { end(); }

  Status take() {
    std::optional<BlockingScope> blocking;
    const Lock lock(directory_.mutex_);
    if (directory_.is_in_use_) blocking.emplace();
    TRY(wait_until(directory_.turn_ended_, directory_.mutex_, [this] {
      directory_.mutex_.assume_held();
      return !directory_.is_in_use_;
    }));
    is_taken_ = directory_.is_in_use_ = true;
    return {};
  }

  void end() {
    if (!std::exchange(is_taken_, false)) return;
    const Lock lock(directory_.mutex_);
    directory_.is_in_use_ = false;
    directory_.turn_ended_.notify_all();
  }

 private:
  OpenDirectory& directory_;
  bool is_taken_ = false;
};

Status OpenDirectory::read(Request& request, const DirentQuery& query) {
  const bool wants_attributes =
      query.kind == DirentKind::kPlus && context_.advisor.has_credit(request.thread());
  return wants_attributes ? send_attributes(request, query) : send_names(request, query);
}

Status OpenDirectory::sync() {
  Turn turn(*this);
  TRY(turn.take());
  return listing_->sync();
}

Status OpenDirectory::send_attributes(Request& request, const DirentQuery& query) {
  Turn turn(*this);
  TRY(turn.take());
  take_prepared();
  bare_run_ = 0;
  DirentBuffer dirents(dir_, query);
  TRY(dirents.fill(request, *listing_, Detail::kLookups, kMaxFullRun));
  turn.end();
  context_.advisor.gave_attributes(request.thread(), dirents.entries());
  dirents.send(request);
  if (dirents.entries() == kMaxFullRun && dirents.sequel() && !context_.traits.opens_files)
    (void)read_ahead(context_.fs, dir_, dirents.sequel()->after);
  return {};
}

Status OpenDirectory::send_names(Request& request, const DirentQuery& query) {
  Turn turn(*this);
  TRY(turn.take());
  std::optional<DirentBuffer> dirents = take_prepared();
  // A caller with a small buffer takes only a part of each reply, so its next cannot be foreseen.
  const bool was_foreseen = query == sequel_;
  if (!dirents || !was_foreseen || !is_unchanged()) dirents = TRY(pack_names(request, query));
  if (query.kind == DirentKind::kPlus)
    context_.advisor.gave_names(request.thread(), dir_, dirents->entries());
  bare_run_ += dirents->entries();
  dirents->send(request);
  sequel_ = dirents->sequel();
  dirents.reset();
  if (was_foreseen && sequel_ && !context_.traits.opens_files) (void)prepare(request, *sequel_);
  return {};
}

Result<DirentBuffer> OpenDirectory::pack_names(const Request& request, const DirentQuery& query) {
  DirentBuffer dirents(dir_, query);
  const uint64_t limit =
      query.kind == DirentKind::kPlus ? std::max(bare_run_, kMinBareRun) : UINT64_MAX;
  TRY(dirents.fill(request, *listing_, Detail::kNames, limit));
  return dirents;
}

Status OpenDirectory::prepare(const Request& request, const DirentQuery& query) {
  if (context_.prepared_listings >= kMaxPreparedListings) return {};
  // Otherwise the next request would wait out an outage twice.
  const InterruptScope scope([end = Environment::system().uptime() + kLongestPreparation] {
    return Environment::system().uptime() < end ? Status() : Error(Error::kCancelled);
  });
  prepared_ctime_ = TRY(context_.fs.get_attr(dir_)).ctime;
  prepared_ = TRY(pack_names(request, query));
  ++context_.prepared_listings;
  return {};
}

std::optional<DirentBuffer> OpenDirectory::take_prepared() {
  if (prepared_) --context_.prepared_listings;
  return std::exchange(prepared_, std::nullopt);
}

// POSIX would allow names that have been removed meanwhile, but programs do not expect many.
bool OpenDirectory::is_unchanged() const {
  const Result<Attr> attr = context_.fs.get_attr(dir_);
  return attr.ok() && attr->ctime == prepared_ctime_;
}

}  // namespace bigdir::fuse
