#include "s3/bucket_backend.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/core.h>

#include "base/log.h"
#include "s3/lease.h"
#include "s3/read_cache.h"
#include "s3/uploads.h"

namespace bigdir::s3 {
namespace {

using namespace std::chrono_literals;

constexpr size_t kRequestsAtOnce = 16;
// A segment this short is a commit's or a checkpoint's tail, which is often read again soon.
constexpr uint64_t kKeptAfterUploadBytes = kMiB;

Error no_volume() { return {ENOENT, "no such volume"}; }

class BucketBackend final : public Backend {
 public:
  BucketBackend(std::unique_ptr<Client> client, std::string name, const BucketOptions& options,
                Environment& environment)
      : client_(std::move(client)),
        name_(std::move(name)),
        options_(options),
        environment_(environment) {}

  ~BucketBackend() override {
    if (lease_) {
      if (is_unfinished_) remove_own_segments();
      lease_->release();
    }
    client_->cancel();
    // Each of these may be using the next.
    uploads_.reset();
    removals_.reset();
    cache_.reset();
  }

  Status open_for_reading() {
    const RootObject object = TRY(fetch_finished_root());
    volume_id_ = object.volume_id;
    format(object.segment_bytes);
    return {};
  }

  Status open_for_writing(Lease::Purpose purpose) {
    auto lease =
        std::make_unique<Lease>(*client_, name_, options_.lease, options_.timeout, environment_);
    const Result<RootObject> before = lease->acquire(purpose);
    if (!before.ok()) return before.code() == ENOENT ? no_volume() : before.error();
    lease_ = std::move(lease);
    if (options_.threads) lease_->keep();
    volume_id_ = lease_->object().volume_id;
    removals_.emplace("bigdir-remove", threads());
    uploads_.emplace(
        [this](uint64_t serial, const std::string& bytes) { return send(serial, bytes); },
        options_.memory_bytes / 2, threads());
    if (purpose == Lease::Purpose::kOpen) {
      format(before->segment_bytes);
      return {};
    }
    is_unfinished_ = true;
    return before->sequence == 0 ? Status() : remove_folder(before->volume_id, options_.timeout);
  }

  BackendTraits traits() const override {
    return {.appends = false,
            .best_segment_bytes = 8 * kMiB,
            .commit_delay = 2s,
            .max_log_blocks = 128,
            .grace = options_.grace,
            .poll_gap = lease_ ? 0s : 3s};
  }
  const std::string& name() const override { return name_; }
  uint64_t segment_bytes() const override { return segment_bytes_; }

  void format(uint64_t segment_bytes) override {
    segment_bytes_ = segment_bytes;
    cache_.emplace(
        [this](uint64_t serial, ByteRange range, ReadCache::Need need) {
          return client_->get(segment_name(volume_id_, serial), range,
                              need == ReadCache::Need::kNow ? options_.timeout : brief());
        },
        options_.memory_bytes / (lease_ ? 2 : 1), segment_bytes, threads());
  }

  Result<std::string> read_root() override {
    if (lease_) return lease_->object().root;
    const RootObject object = TRY(fetch_finished_root());
    if (object.volume_id != volume_id_) return Error(ESTALE, "another volume has taken its place");
    return object.root;
  }

  Status write_root(std::string_view root) override {
    TRY(check_writable());
    is_unfinished_ = false;  // Even a write that fails may have arrived.
    return lease_->write_root(root, segment_bytes_);
  }

  Status read(SegmentId segment, uint64_t offset, std::span<char> into) override {
    if (uploads_ && uploads_->read(segment.serial, offset, into)) return {};
    const Status outcome = cache_->read({segment.serial, offset}, into);
    if (outcome.ok()) return outcome;
    const std::string object = segment_name(volume_id_, segment.serial);
    if (outcome.code() == ERANGE) return Error(EIO, object + " is truncated");
    if (outcome.code() != ENOENT) return Error(EIO, outcome.error().message());
    // For a reader, the likely cause is that the writer has cleaned it away.
    return Error(lease_ ? EIO : ESTALE, object + " is missing");
  }

  Status write(SegmentId segment, uint64_t offset, std::string_view bytes) override {
    TRY(check_writable());
    uploads_->append(segment.serial, offset, bytes, segment_bytes_);
    return {};
  }

  Status seal(SegmentId segment) override {
    TRY(check_writable());
    // So that a writer that was replaced while it slept leaves less litter.
    TRY(lease_->renew_if_lapsed());
    return uploads_->seal(segment.serial);
  }

  Status sync() override {
    TRY(check_writable());
    TRY(uploads_->wait());
    // After a clean close nobody looks for what is left over.
    if (closing_) removals_->drain();
    return {};
  }

  // This is safe even if we have been replaced: the segment is dead in every later root.
  Status remove(SegmentId segment) override {
    TRY(check_writable());
    remove_later(segment_name(volume_id_, segment.serial));
    return {};
  }

  Status remove_all_but(std::span<const SegmentId> keep) override {
    TRY(check_writable());
    const std::vector<std::string> names =
        TRY(client_->list(segment_folder(volume_id_), options_.timeout));
    // If we are still the writer after the listing, it holds nothing of a successor's.
    TRY(lease_->renew());
    absl::flat_hash_set<std::string> kept;
    for (const SegmentId& segment : keep) kept.insert(segment_name(volume_id_, segment.serial));
    for (const std::string& name : names) {
      if (!kept.contains(name)) remove_later(name);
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
    if (lease_) lease_->begin_closing();
  }

  void report(Stats& stats) override {
    client_->report(stats);
    cache_->report(stats);
    if (uploads_) stats["bucket.unsent_bytes"] = uploads_->bytes();
  }

 private:
  size_t threads() const { return options_.threads ? kRequestsAtOnce : 0; }
  Duration brief() const { return std::min(options_.timeout, kBriefPatience); }
  Status check_writable() const { return lease_ ? Status() : Error(EROFS); }

  Result<RootObject> fetch_finished_root() {
    const Result<FetchedRoot> found = fetch_root(*client_, brief());
    if (found.code() == ENOENT || TRY(found).object.root.empty()) return no_volume();
    return found->object;
  }

  Status send(uint64_t serial, const std::string& bytes) {
    const std::string name = segment_name(volume_id_, serial);
    const Result<std::string> sent = client_->put(name, bytes, "", options_.timeout);
    if (sent.code() != EEXIST) {
      TRY(sent);
    } else if (TRY(client_->get(name, std::nullopt, options_.timeout)).bytes != bytes) {
      return Error(EIO, name + " exists already, with other contents");
    }
    if (bytes.size() <= kKeptAfterUploadBytes) cache_->add(serial, bytes);
    return {};
  }

  // A segment that stays costs only money, so a failure does not stop the volume.
  void remove_later(std::string name) {
    removals_->submit([this, object = std::move(name)] {
      // One failure is likely to be that of all that follow.
      if (closing_ && removal_failed_) return;
      const Status removed = client_->remove(object, options_.timeout);
      if (removed.ok()) {
        removal_failed_ = false;
      } else if (!removal_failed_.exchange(true) && removed.code() != ECANCELED) {
        log_line(fmt::format("{}: cannot delete {}: {}", name_, object, removed.error().message()));
      }
    });
  }

  Status remove_folder(uint64_t volume_id, Duration patience) {
    for (std::string& name : TRY(client_->list(segment_folder(volume_id), patience))) {
      remove_later(std::move(name));
    }
    removals_->drain();
    return {};
  }

  void remove_own_segments() {
    closing_ = true;
    (void)uploads_->wait();
    (void)remove_folder(volume_id_, brief());
  }

  const std::unique_ptr<Client> client_;
  const std::string name_;
  const BucketOptions options_;
  Environment& environment_;
  uint64_t volume_id_ = 0;
  uint64_t segment_bytes_ = 0;
  bool is_unfinished_ = false;  // It was created here, and no root can refer to its segments.
  std::atomic<bool> closing_ = false;
  std::atomic<bool> removal_failed_ = false;
  std::optional<ReadCache> cache_;

  // A writer's.
  std::unique_ptr<Lease> lease_;
  std::optional<TaskPool> removals_;
  std::optional<Uploads> uploads_;
};

Result<std::unique_ptr<Backend>> start_backend(Connection connection,
                                               std::optional<Lease::Purpose> purpose,
                                               const BucketOptions& options,
                                               Environment& environment) {
  const std::string name = connection.address.text();
  auto backend = std::make_unique<BucketBackend>(
      TRY(Client::make(std::move(connection), environment)), name, options, environment);
  const Status opened = purpose ? backend->open_for_writing(*purpose) : backend->open_for_reading();
  if (!opened.ok()) return opened.error().within(name);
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
