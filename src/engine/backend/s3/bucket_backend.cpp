#include "engine/backend/s3/bucket_backend.h"

#include <absl/container/flat_hash_set.h>

#include "base/interrupt.h"
#include "engine/backend/read_hints.h"
#include "engine/backend/s3/delete_queue.h"
#include "engine/backend/s3/lease.h"
#include "engine/backend/s3/read_cache.h"
#include "engine/backend/s3/upload_queue.h"

namespace bigdir::s3 {
namespace {

using namespace std::chrono_literals;

// A segment this short is a commit's or a checkpoint's tail, which is often read again soon.
constexpr uint64_t kKeptAfterUploadBytes = kMiB;

Error no_volume() { return {ENOENT, "no such volume"}; }

// The client's errno values describe objects and keys, and would mislead about a file in the
// volume.
Status as_storage_error(Status outcome) {
  return outcome.is(Error::kPosix) ? Error(EIO, outcome.error().message()) : std::move(outcome);
}

class BucketBackend final : public Backend {
 public:
  BucketBackend(std::unique_ptr<Client> client, std::string name, const BucketOptions& options,
                Environment& environment)
      : client_(std::move(client)),
        name_(std::move(name)),
        options_(options),
        environment_(environment) {}

  ~BucketBackend() override {
    if (is_unfinished_ && !client_->is_in_outage()) remove_own_segments();
    // Stop their threads in this order, before the lease is released.
    uploads_.reset();
    deletes_.reset();
    cache_.reset();
    if (lease_) lease_->release();
  }

  Status open_for_reading() {
    const SuperblockObject object = TRY(fetch_finished_superblock(client_->full_deadline()));
    volume_id_ = object.volume_id;
    first_superblock_ = object.superblock;
    format(object.segment_bytes);
    return {};
  }

  Status open_for_writing(Lease::Purpose purpose) {
    auto lease = std::make_unique<Lease>(*client_, name_, options_.lease, environment_);
    const Result<SuperblockObject> before = lease->acquire(purpose, options_.patience);
    if (!before.ok()) return before.code() == ENOENT ? no_volume() : before.error();
    lease_ = std::move(lease);
    if (options_.threads) lease_->start_renewing();
    volume_id_ = lease_->object().volume_id;
    deletes_.emplace(*client_, name_, threads());
    uploads_.emplace(
        [this](uint64_t serial, const std::string& bytes) { return send(serial, bytes); },
        options_.memory_bytes / 2, threads());
    if (purpose == Lease::Purpose::kOpen) {
      format(before->segment_bytes);
      return {};
    }
    is_unfinished_ = true;
    return before->sequence == 0 ? Status() : remove_folder(before->volume_id);
  }

  BackendTraits traits() const override {
    return {.appends = false,
            .best_segment_bytes = 8 * kMiB,
            .commit_delay = 2s,
            .max_log_blocks = 128,
            .grace = options_.grace,
            .poll_gap = lease_ ? 0s : 3s,
            .timeout = options_.timeout};
  }
  const std::string& name() const override { return name_; }
  uint64_t segment_bytes() const override { return segment_bytes_; }

  void format(uint64_t segment_bytes) override {
    segment_bytes_ = segment_bytes;
    cache_.emplace(
        [this](uint64_t serial, ByteRange range, const Deadline* deadline) {
          const std::string object = segment_name(volume_id_, serial);
          return deadline ? client_->get(object, range, *deadline)
                          : client_->prefetch(object, range);
        },
        options_.memory_bytes / (lease_ ? 2 : 1), segment_bytes, threads());
  }

  Result<std::string> read_superblock() override {
    if (lease_) return lease_->object().superblock;
    // A follower must get its first superblock, but can do without a newer one.
    const Result<SuperblockObject> found = fetch_finished_superblock(
        has_read_superblock_ ? client_->short_deadline() : client_->full_deadline());
    if (found.code() == ENOENT) return Error(Error::kStale, "the volume has been deleted");
    const SuperblockObject object = TRY(found);
    has_read_superblock_ = true;
    if (object.volume_id != volume_id_)
      return Error(Error::kStale, "another volume has taken its place");
    return object.superblock;
  }

  Result<std::string> first_superblock() override {
    return lease_ ? read_superblock() : first_superblock_;
  }

  Status write_superblock(std::string_view superblock) override {
    TRY(check_writable());
    is_unfinished_ = false;  // Even a write that fails may have arrived.
    TRY(as_storage_error(lease_->write_superblock(superblock, segment_bytes_)));
    deletes_->resume();
    return {};
  }

  Status read(SegmentId segment, uint64_t offset, std::span<char> into) override {
    if (uploads_ && uploads_->read(segment.serial, offset, into)) return {};
    if (FreshReads::is_active()) cache_->evict({segment.serial, offset}, into.size());
    const Deadline deadline = client_->full_deadline();
    Status outcome = cache_->read({segment.serial, offset}, into, deadline);
    if (outcome.code() == ERANGE) {  // What is cached may be a reply that was cut short.
      cache_->evict({segment.serial, offset}, into.size());
      outcome = cache_->read({segment.serial, offset}, into, deadline);
    }
    if (outcome.code() == ENOENT) return explain_absence(segment);
    if (outcome.code() != ERANGE) return as_storage_error(std::move(outcome));
    return Error(Error::kDamage, segment_name(volume_id_, segment.serial) + " is truncated");
  }

  Status write(SegmentId segment, uint64_t offset, std::string_view bytes) override {
    TRY(check_writable());
    uploads_->append(segment.serial, offset, bytes, segment_bytes_);
    return {};
  }

  Status seal(SegmentId segment) override {
    TRY(check_writable());
    // So that a writer that was replaced while it slept uploads fewer orphaned objects.
    TRY(as_storage_error(lease_->renew_if_lapsed()));
    return as_storage_error(uploads_->seal(segment.serial));
  }

  SegmentPlace place_of(SegmentId segment) const override {
    return {.object = client_->path_of(segment_name(volume_id_, segment.serial))};
  }

  Status copy_segment(const SegmentPlace& from, SegmentId to, uint64_t /*length*/) override {
    if (from.object.empty()) return Error(ENOTSUP);
    TRY(check_writable());
    TRY(lease_->renew_if_lapsed());
    return client_->copy(from.object, segment_name(volume_id_, to.serial));
  }

  Status sync() override {
    TRY(check_writable());
    TRY(as_storage_error(uploads_->wait()));
    // Nobody looks for orphaned objects after a clean close, so finish deleting them.
    return closing_ ? deletes_->wait() : Status();
  }

  // This is safe even if we have been replaced: the segment is dead in every later superblock.
  Status remove(SegmentId segment) override {
    TRY(check_writable());
    deletes_->add(segment_name(volume_id_, segment.serial));
    return {};
  }

  Status remove_all_but(std::span<const SegmentId> keep) override {
    TRY(check_writable());
    const std::vector<std::string> names = TRY(client_->list(segment_folder(volume_id_)));
    // If we are still the writer after the listing, it holds nothing of a successor's.
    TRY(lease_->renew());
    absl::flat_hash_set<std::string> kept;
    for (const SegmentId& segment : keep) kept.insert(segment_name(volume_id_, segment.serial));
    for (const std::string& name : names) {
      if (!kept.contains(name)) deletes_->add(name);
    }
    return {};
  }

  Status reserve(uint32_t /*slot*/) override { return {}; }
  Status release(uint32_t /*slot*/, uint64_t /*offset*/) override { return {}; }
  Status release_from(uint32_t /*slot*/) override { return {}; }
  // A bucket has no limit, and statfs no way to say so.
  Result<uint64_t> free_bytes() override { return kMiB * kGiB; }
  // Readers may not write, so the grace period is all that they have.
  Status pin(uint64_t /*snapshot*/, PinMode /*mode*/) override { return {}; }

  void begin_closing() override {
    closing_ = true;
    if (!lease_) return;
    lease_->begin_closing();
    deletes_->resume();
  }

  void report(Stats& stats) override {
    client_->report(stats);
    cache_->report(stats);
    if (uploads_) stats["bucket.unsent_bytes"] = uploads_->bytes();
  }

 private:
  size_t threads() const { return options_.threads ? kRequestsAtOnce : 0; }
  Status check_writable() const { return lease_ ? Status() : Error(EROFS); }

  Result<SuperblockObject> fetch_finished_superblock(const Deadline& deadline) {
    const Result<FetchedSuperblock> found = fetch_superblock(*client_, deadline);
    if (found.code() == ENOENT || TRY(found).object.superblock.empty()) return no_volume();
    return found->object;
  }

  Error explain_absence(SegmentId segment) {
    const std::string missing = segment_name(volume_id_, segment.serial) + " is missing";
    // Unless we still hold the lease, the likely cause is that the writer's cleaner deleted it.
    if (!lease_) return Error(Error::kStale, missing);
    const Status held = as_storage_error(lease_->renew_if_lapsed());
    if (held.ok()) return Error(Error::kDamage, missing);
    return held.is(Error::kFatal) ? Error(Error::kStale, missing + ": " + held.error().message())
                                  : held.error();
  }

  Status send(uint64_t serial, const std::string& bytes) {
    const std::string name = segment_name(volume_id_, serial);
    const Result<Version> sent = client_->put(name, bytes, {}, client_->full_deadline());
    if (sent.code() == EEXIST) return extend(serial, bytes);
    TRY(sent);
    if (bytes.size() <= kKeptAfterUploadBytes) cache_->add(serial, bytes);
    return {};
  }

  // The object may be these very bytes. In a copy of a file, it may be a segment that has grown.
  Status extend(uint64_t serial, const std::string& bytes) {
    const std::string name = segment_name(volume_id_, serial);
    const Object found = TRY(client_->get(name, std::nullopt, client_->full_deadline()));
    if (found.bytes.starts_with(bytes)) return {};
    if (!bytes.starts_with(found.bytes))
      return Error(EIO, name + " exists already, with other contents");
    const Result<Version> sent = client_->put(name, bytes, found.version, client_->full_deadline());
    cache_->evict({serial, 0}, bytes.size());
    const bool had_arrived =
        sent.code() == EEXIST &&
        TRY(client_->get(name, std::nullopt, client_->full_deadline())).bytes == bytes;
    return sent.ok() || had_arrived ? Status() : sent.error();
  }

  Status remove_folder(uint64_t volume_id) {
    for (std::string& name : TRY(client_->list(segment_folder(volume_id)))) {
      deletes_->add(std::move(name));
    }
    return deletes_->wait();
  }

  // Whoever next creates a volume here removes what this leaves.
  void remove_own_segments() {
    const InterruptScope until_outage(
        [this] { return client_->is_in_outage() ? Error(Error::kCancelled) : Status(); });
    (void)uploads_->wait();
    (void)remove_folder(volume_id_);
  }

  const std::unique_ptr<Client> client_;
  const std::string name_;
  const BucketOptions options_;
  Environment& environment_;
  std::string first_superblock_;  // A reader's.
  uint64_t volume_id_ = 0;
  uint64_t segment_bytes_ = 0;
  bool is_unfinished_ = false;  // It was created here, and no superblock can refer to its segments.
  std::atomic<bool> closing_ = false;
  std::atomic<bool> has_read_superblock_ = false;
  std::optional<ReadCache> cache_;

  // Only for a writer.
  std::unique_ptr<Lease> lease_;
  std::optional<DeleteQueue> deletes_;
  std::optional<UploadQueue> uploads_;
};

Result<std::unique_ptr<Backend>> start_backend(Connection connection,
                                               std::optional<Lease::Purpose> purpose,
                                               const BucketOptions& options,
                                               Environment& environment) {
  const std::string name = connection.address.text();
  auto backend = std::make_unique<BucketBackend>(
      TRY(Client::make(std::move(connection), options.timeout, environment)), name, options,
      environment);
  TRY(backend->named(purpose ? backend->open_for_writing(*purpose) : backend->open_for_reading()));
  return backend;
}

}  // namespace
}  // namespace bigdir::s3

namespace bigdir {

Result<std::unique_ptr<Backend>> open_bucket_backend(s3::Connection connection, OpenMode mode,
                                                     const BucketOptions& options,
                                                     Environment& environment) {
  const auto purpose =
      mode == OpenMode::kWrite ? std::optional(s3::Lease::Purpose::kOpen) : std::nullopt;
  return s3::start_backend(std::move(connection), purpose, options, environment);
}

Result<std::unique_ptr<Backend>> create_bucket_backend(s3::Connection connection,
                                                       const BucketOptions& options,
                                                       Environment& environment) {
  return s3::start_backend(std::move(connection), s3::Lease::Purpose::kCreate, options,
                           environment);
}

}  // namespace bigdir
