#include "client/lib/parallel_batch.h"
#include "client/lib/samples.h"

namespace bigdir {
inline namespace v2 {
namespace {

// Totals count what a link leads to elsewhere, and a volume of format 1 has none. So the first
// samples are looked at too.
Result<uint64_t> typical_bytes_of(const Dataset::State& dataset, Session& session, Ino top) {
  constexpr uint64_t kProbes = 64;
  const uint64_t probes = std::min(kProbes, dataset.index.size());
  if (probes == 0) return 0;
  SampleList first;
  TRY(dataset.list(session, 0, probes, /*locates=*/false, first));
  uint64_t bytes = 0;
  for (const SampleRecord& record : first.records) bytes += record.size;
  const Result<Totals> totals = session.fs->totals(session.paths.caller(), top);
  if (totals.code() == ENODATA) return bytes / probes;
  return std::max(bytes / probes,
                  TRY(totals).apparent_bytes / std::max<uint64_t>(totals->files, 1));
}

}  // namespace

Dataset::Dataset(const std::string& location, std::string_view path, const DatasetOptions& which,
                 const Options& options) {
  const auto shared = Volume::Shared::value_of(
      Volume::Shared::open_state(location, options, which.state), location);
  const Status opened = shared->attempt([&](Session& session) -> Status {
    const Ino top = TRY(session.paths.directory(path)).ino;
    state_ = std::make_shared<State>(
        shared, path, TRY(SampleIndex::build(session.store, top, path, which.patterns)));
    state_->typical_bytes = TRY(typical_bytes_of(*state_, session, top));
    return {};
  });
  if (!opened.ok()) Volume::Shared::fail(shared->explain(opened.error()), path);
}

const std::shared_ptr<Dataset::State>& Dataset::opened() const {
  if (state_ == nullptr) Volume::Shared::fail_as_moved_from();
  return state_;
}

uint64_t Dataset::size() const { return opened()->index.size(); }

const std::string& Dataset::state() const { return opened()->shared->source_options().superblock; }

Sample Dataset::read(uint64_t index) const {
  Sample sample;
  read(index, sample);
  return sample;
}

void Dataset::read(uint64_t index, Sample& into) const {
  State& dataset = *opened();
  into.path.clear();
  const Status outcome =
      dataset.shared->attempt([&](Session& session) { return dataset.read(session, index, into); });
  if (!outcome.ok()) dataset.fail(outcome.error(), into.path);
}

std::vector<Sample> Dataset::read_many(std::span<const uint64_t> indices) const {
  State& dataset = *opened();
  std::vector<Sample> samples(indices.size());
  std::string_view failed;
  const Status outcome = dataset.shared->attempt([&](Session& session) -> Status {
    const auto work = [&](ParallelBatch::Cursor& cursor) -> std::optional<ParallelBatch::Failure> {
      constexpr size_t kSamplesPerInterruptCheck = 256;
      while (const std::optional<ParallelBatch::Range> next = cursor.take()) {
        const size_t i = next->first;
        Status one = (i + 1) % kSamplesPerInterruptCheck == 0 ? check_interrupt() : Status();
        if (one.ok()) one = dataset.read(session, indices[i], samples[i]);
        if (!one.ok()) return {{i, one.error()}};
      }
      return std::nullopt;
    };
    const auto failure = ParallelBatch(indices.size(), 1, work).run();
    if (!failure) return {};
    failed = samples[failure->item].path;
    return failure->error;
  });
  if (!outcome.ok()) dataset.fail(outcome.error(), failed);
  return samples;
}

void Dataset::close() {
  if (state_ != nullptr) Volume::Shared::value_of(state_->shared->close(), state_->path);
}

}  // namespace v2
}  // namespace bigdir
