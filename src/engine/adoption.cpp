#include "engine/adoption.h"

#include "base/blocking.h"
#include "base/thread_pool.h"
#include "engine/backend/read_hints.h"

namespace bigdir {
namespace {

constexpr size_t kCopiesAtOnce = 16;

}  // namespace

Adoption::Adoption(Writer& writer, Backend& clone, const Recovered& state)
    : writer_(writer),
      backend_(writer.context_.backend),
      clone_(clone),
      state_(state),
      stream_(backend_, writer.slots_, state.superblock.codec()) {}

// The next checkpoint finds those segments empty.
Adoption::~Adoption() {
  if (!has_stream_failed_) (void)stream_.seal();
  const Lock lock(writer_.checkpointer_.mutex);
  (void)hand_over({});
  writer_.wake();
}

Status Adoption::hand_over(Renumbering renumbering) {
  UsageTable& usage_table = writer_.checkpointer_.usage_table();
  for (const auto& [serial, copy] : copies_) TRY(usage_table.adopt(copy, renumbering));
  for (const WrittenSegment& written : stream_.take_written_segments())
    TRY(usage_table.note(written));
  return {};
}

Status Adoption::admit(uint64_t bytes) {
  return kv::run(writer_.context_, kv::LockMode::kExclusive,
                 [&](kv::WriteTransaction& tx) { return writer_.admit(tx, bytes, Intent::kGrow); });
}

Result<std::vector<WrittenSegment>> Adoption::segments_to_copy() const {
  std::vector<WrittenSegment> segments;
  for (const auto& [slot, segment] : TRY(segments_in_use(state_))) {
    const SegmentId id{slot, segment.serial};
    const auto wanted = wanted_.find(id.serial);
    // A segment can be renumbered only once.
    if (wanted == wanted_.end() || state_.usage_table.is_adopted(id)) continue;
    if (wanted->second.last.end() > segment.length)
      return damaged("usage table: a page lies beyond its segment");
    const uint64_t least = std::max<uint64_t>(segment.length / 2, backend_.segment_bytes() / 128);
    if (wanted->second.bytes >= least) segments.push_back({id, segment.length});
  }
  return segments;
}

Status Adoption::copy_segments() {
  const std::vector<WrittenSegment> segments = TRY(segments_to_copy());
  const bool is_file = backend_.traits().appends;
  uint64_t bytes = 0;
  for (const WrittenSegment& written : segments)
    bytes += is_file ? backend_.segment_bytes() : written.length;
  if (bytes > 0) TRY(admit(bytes));
  const size_t step = is_file || !writer_.context_.settings.threads ? 1 : kCopiesAtOnce;
  for (size_t done = 0; done < segments.size(); done += step) {
    TRY(check_interrupt());
    if (is_file) TRY(admit(backend_.segment_bytes()));
    TRY(copy_together(std::span(segments).subspan(done, std::min(step, segments.size() - done))));
    TRY(writer_.committer_.note_serials());
  }
  return {};
}

Status Adoption::copy_together(std::span<const WrittenSegment> segments) {
  std::vector<SegmentId> targets;
  for (const WrittenSegment& from : segments) {
    targets.push_back(writer_.slots_.take());
    writer_.slots_.consume(backend_.segment_bytes());
    copies_[from.segment.serial] = {targets.back(), from.length};
  }
  std::vector<Status> outcomes(segments.size(), Error(Error::kCancelled));
  const Status ended = [&] {
    ThreadPool pool("bigdir-adopt", segments.size() == 1 ? 0 : segments.size());
    for (size_t i = 0; i < segments.size(); ++i)
      pool.submit_or_run([&, i] { outcomes[i] = copy_segment(segments[i], targets[i]); });
    return pool.drain();
  }();
  for (size_t i = 0; i < segments.size(); ++i) {
    // A record must not claim bytes that a file may lack.
    if (!outcomes[i].ok()) copies_[segments[i].segment.serial].length = 0;
  }
  TRY(ended);
  for (const Status& outcome : outcomes) TRY(outcome);
  return {};
}

Status Adoption::copy_segment(const WrittenSegment& from, SegmentId to) {
  const uint64_t length = round_up(from.length, kSectorBytes);
  const PlannedReads planned;
  if (copies_remotely_) {
    const Status copied = backend_.copy_segment(clone_.place_of(from.segment), to, length);
    if (!copied.ok() && !copied.is(Error::kPosix)) return copied;
    if (!copied.ok()) copies_remotely_ = false;
    if (copied.ok()) {
      // The last page shows that the right bytes have arrived, and all of them.
      Pointer last = wanted_.at(from.segment.serial).last;
      last.segment = to;
      TRY(read_stored(backend_, last));
      return {};
    }
  }
  std::string bytes(length, '\0');
  TRY(clone_.named(clone_.read(from.segment, 0, bytes)));
  TRY(backend_.write(to, 0, bytes));
  return backend_.seal(to);
}

std::optional<Pointer> Adoption::find(const Pointer& page) const {
  const auto copy = copies_.find(page.segment.serial);
  if (copy == copies_.end()) return std::nullopt;
  return Pointer{copy->second.segment, page.offset, page.length, page.checksum};
}

Result<Pointer> Adoption::copy_page(const Pointer& page, Key owner) {
  const std::optional<SegmentId> before = stream_.open_segment();
  Result<Pointer> copy = copy_page_as(owner, clone_, page, stream_);
  has_stream_failed_ = !copy.ok() && !copy.is(Error::kDamage);
  if (copy.ok() && stream_.open_segment() != before) {
    TRY(admit(backend_.traits().appends ? backend_.segment_bytes() : 0));
    TRY(writer_.committer_.note_serials());
  }
  return copy;
}

Status Adoption::commit(Renumbering renumbering, const Pin& pin, uint64_t bytes,
                        absl::FunctionRef<Status()> change) {
  has_stream_failed_ = true;
  TRY(stream_.seal());
  TRY(admit(bytes));
  TRY(writer_.sync());
  Checkpointer& checkpointer = writer_.checkpointer_;
  Committer& committer = writer_.committer_;
  Checkpointer::Hold hold;
  Status changed;
  {
    const BlockingScope blocking;
    const Lock lock(checkpointer.mutex);
    hold = checkpointer.hold_all();
    committer.begin_staging();
    changed = hand_over(renumbering);
  }
  if (changed.ok()) changed = change();
  copies_.clear();
  if (changed.ok()) {
    changed = checkpointer.jobs().run([&checkpointer, &committer, pin]() -> Status {
      const Lock lock(checkpointer.mutex);
      checkpointer.usage_table().set_pin(pin);
      TRY(checkpointer.checkpoint());
      return committer.end_staging();
    });
  }
  if (changed.ok()) return {};
  // A checkpoint that is under way must free nothing either.
  writer_.abandoned_ = std::move(hold);
  return writer_.context_.fail(changed.error().within("a merge could not be finished"));
}

}  // namespace bigdir
