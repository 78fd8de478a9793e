#include "client/lib/samples.h"

#include "base/prefetch.h"
#include "client/lib/regular_file.h"

namespace bigdir {
namespace {

// A cache miss restarts a transaction, so keep each short.
constexpr uint64_t kSampleBytesPerTransaction = 4 * kMiB;
constexpr size_t kSamplesPerTransaction = 1024;

void describe_sample(const Attr& attr, SampleRecord& record) {
  if (!S_ISREG(attr.mode) || attr.size > UINT32_MAX) return;
  record.ino = attr.ino;
  record.size = attr.size;
}

Status locate_sample(ReadTransaction& tx, const Inode& file, SampleRecord& record) {
  // A larger one takes far longer to read than to find.
  constexpr uint64_t kMaxLocatedBytes = 64 * kKiB;
  if (record.size > kMaxLocatedBytes) return {};
  const uint64_t pages = divide_up(record.size, kPageBytes);
  record.pages.reserve(pages);
  for (uint64_t page = 0; page < pages; ++page) {
    const Result<std::optional<Locator>> locator = tx.locate(file, page);
    if (!locator.ok() && !locator.is(Error::kDamage)) return locator.error();
    if (!locator.ok() || !locator->has_value()) {
      record.pages.clear();
      break;
    }
    record.pages.push_back(**locator);
  }
  return {};
}

uint64_t memory_bytes_of(const SampleList& list) {
  uint64_t bytes = list.records.capacity() * sizeof(SampleRecord) + list.names.capacity();
  for (const SampleRecord& record : list.records) {
    if (record.pages.size() > 1) bytes += (record.pages.capacity() + 1) * sizeof(Locator);
  }
  return bytes;
}

}  // namespace

SampleCache::SampleCache(uint64_t samples, uint64_t budget_bytes)
    : slots_(divide_up(std::min(samples, budget_bytes / sizeof(SampleRecord)), kGroupSamples)),
      free_bytes_(static_cast<int64_t>(budget_bytes)) {}

const SampleRecord* SampleCache::find(uint64_t index) const {
  if (index / kGroupSamples >= slots_.size()) return nullptr;
  const SampleRecord* group = slots_[index / kGroupSamples].records.load(std::memory_order_acquire);
  return group == nullptr ? nullptr : &group[index % kGroupSamples];
}

bool SampleCache::has_room_for(uint64_t index) const {
  return index / kGroupSamples < slots_.size() && free_bytes_ > 0;
}

const SampleRecord& SampleCache::add(uint64_t index, std::unique_ptr<SampleList> group) {
  Slot& slot = slots_[index / kGroupSamples];
  const SampleRecord* none = nullptr;
  if (slot.records.compare_exchange_strong(none, group->records.data())) {
    free_bytes_ -= static_cast<int64_t>(memory_bytes_of(*group));
    slot.owner = std::move(group);
  }
  return *find(index);
}

inline namespace v2 {

Dataset::State::State(std::shared_ptr<Volume::Shared> opened, std::string_view top,
                      SampleIndex samples)
    : shared(std::move(opened)),
      path(top),
      index(std::move(samples)),
      cache(index.size(), shared->spare_bytes()) {}

Status Dataset::State::list(Session& session, uint64_t first, uint64_t end, bool locates,
                            SampleList& into) const {
  into.records.clear();
  into.records.reserve(end - first);
  std::string names;
  const auto add = [&](ReadTransaction& tx, uint32_t directory, const Entry& entry) -> Status {
    SampleRecord record{.directory = directory};
    // Damage to one file must not hide the others. Reading that one reports it.
    const Result<Inode> inode = tx.inode(entry.ino);
    if (!inode.ok() && !inode.is(Error::kDamage, Error::kNoInode)) return inode.error();
    if (inode.ok()) describe_sample(inode->attr, record);
    if (locates && record.ino != kNoIno) TRY(locate_sample(tx, *inode, record));
    into.records.push_back(std::move(record));
    names.append(entry.name).push_back('\0');
    return {};
  };
  TRY(index.visit(session.store, first, end, add));

  into.names.assign(names.begin(), names.end());
  const char* name = into.names.data();
  for (SampleRecord& record : into.records) {
    record.name = name;
    name += record.name.size() + 1;
    if (record.ino != kNoIno) continue;
    const Result<Located> target = session.paths.find(
        index.path_of(record.directory) + std::string(record.name), LastLink::kFollow);
    if (target.gave_up()) return target.error();
    if (target.ok()) describe_sample(*target->attr, record);
  }
  return {};
}

Status Dataset::State::read(Session& session, uint64_t number, Sample& into) {
  into.path.clear();
  if (number >= index.size()) return Error(ERANGE, "there is no sample of that index");
  const SampleRecord* record = cache.find(number);
  if (record == nullptr && cache.has_room_for(number)) {
    const uint64_t first = number - number % SampleCache::kGroupSamples;
    const uint64_t end = std::min(first + SampleCache::kGroupSamples, index.size());
    auto group = std::make_unique<SampleList>();
    const Status listed = list(session, first, end, /*locates=*/true, *group);
    if (listed.ok()) record = &cache.add(number, std::move(group));
    if (!listed.is(Error::kDamage)) TRY(listed);
  }
  SampleList alone;
  if (record == nullptr) {
    TRY(list(session, number, number + 1, /*locates=*/true, alone));
    record = alone.records.data();
  }

  prefetch_line(record->name.data());
  const bool is_located = !record->pages.empty();
  Status outcome = make_room(into.bytes, record->size);
  if (outcome.ok() && is_located) outcome = session.store.read_located(record->pages, into.bytes);
  into.path.append(index.path_of(record->directory)).append(record->name);
  if (record->ino == kNoIno) return read_whole(session, into.path, into.bytes);
  // The blocks of a snapshot can move.
  const bool asks_tree = is_located ? outcome.is(Error::kDamage, Error::kStale) : outcome.ok();
  return asks_tree ? read_together(session, {record, 1}, into.bytes) : outcome;
}

Status Dataset::State::read_together(Session& session, std::span<const SampleRecord> records,
                                     std::span<char> into) {
  struct Progress {
    size_t files = 0;
    uint64_t of_next_file = 0;
    uint64_t bytes = 0;
  };
  for (Progress done; done.files < records.size();) {
    if (done.files > 0 || done.bytes > 0) TRY(check_interrupt());
    done = TRY(session.store.view([&](ReadTransaction& tx) -> Result<Progress> {
      const size_t last_file = std::min(records.size(), done.files + kSamplesPerTransaction);
      const uint64_t last_byte = done.bytes + kSampleBytesPerTransaction;
      Progress at = done;
      while (at.files < last_file && at.bytes < last_byte) {
        const SampleRecord& record = records[at.files];
        const uint64_t length = std::min(record.size - at.of_next_file, last_byte - at.bytes);
        if (length > 0) {
          TRY(tx.read(TRY(tx.inode(record.ino)), at.of_next_file, into.subspan(at.bytes, length)));
        }
        at.bytes += length;
        at.of_next_file += length;
        if (at.of_next_file == record.size) at = {at.files + 1, 0, at.bytes};
      }
      return at;
    }));
  }
  return {};
}

void Dataset::State::fail(const Error& error, std::string_view sample_path) const {
  Volume::Shared::fail(shared->explain(error), sample_path.empty() ? path : sample_path);
}

}  // namespace v2
}  // namespace bigdir
