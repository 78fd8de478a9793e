#include "fs/volume/rig/sim_disk.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "engine/backend/file/file_backend.h"

namespace bigdir::test {

class SimDisk::Handle final : public Disk {
 public:
  Handle(std::shared_ptr<SimDisk> disk, bool is_shared)
      : owner_(std::move(disk)), disk_(*owner_), is_shared_(is_shared) {}

  ~Handle() override {
    const Lock lock(disk_.mutex_);
    for (auto& [number, holders] : disk_.locks_) holders.erase(this);
  }

  Result<size_t> read(uint64_t offset, std::span<char> into) override {
    TRY(disk_.before(DiskOp::kRead));
    const Lock lock(disk_.mutex_);
    const auto bad = disk_.bad_pages_.lower_bound(offset / kPage);
    if (bad != disk_.bad_pages_.end() && *bad * kPage < offset + into.size()) return Error(EIO);
    const size_t count =
        std::min<uint64_t>(into.size(), disk_.size_ - std::min(offset, disk_.size_));
    for (size_t done = 0; done < count;) {
      const uint64_t within = (offset + done) % kPage;
      const size_t part = std::min<uint64_t>(count - done, kPage - within);
      const auto found = disk_.pages_.find((offset + done) / kPage);
      if (found != disk_.pages_.end() && found->second) {
        std::memcpy(&into[done], found->second->data() + within, part);
      } else {
        std::memset(&into[done], 0, part);
      }
      done += part;
    }
    return count;
  }

  Status write(uint64_t offset, std::string_view bytes) override {
    CHECK(offset % kPage == 0 && bytes.size() % kPage == 0);
    Status allowed = disk_.before(DiskOp::kWrite);
    if (!allowed.ok()) bytes = bytes.substr(0, bytes.size() / kPage / 2 * kPage);
    const Lock lock(disk_.mutex_);
    TRY(disk_.allocate(offset, bytes.size()));
    disk_.last_write_offset_ = offset;
    for (size_t done = 0; done < bytes.size(); done += kPage) {
      auto page = std::make_shared<std::array<char, kPage>>();
      bytes.copy(page->data(), kPage, done);
      disk_.set_page((offset + done) / kPage, std::move(page));
    }
    return allowed;
  }

  Status sync() override {
    TRY(disk_.before(DiskOp::kSync));
    const Lock lock(disk_.mutex_);
    if (std::exchange(disk_.skips_sync_, false)) return {};
    disk_.history_.clear();
    disk_.synced_size_ = disk_.size_;
    return {};
  }

  Status allocate(uint64_t offset, uint64_t length) override {
    TRY(disk_.before(DiskOp::kAllocate));
    const Lock lock(disk_.mutex_);
    return disk_.allocate(offset, length);
  }

  Status punch(uint64_t offset, uint64_t length) override {
    TRY(disk_.before(DiskOp::kPunch));
    const Lock lock(disk_.mutex_);
    disk_.drop_pages(divide_up(offset, kPage), (offset + length) / kPage);
    return {};
  }

  Status truncate(uint64_t size) override {
    TRY(disk_.before(DiskOp::kTruncate));
    const Lock lock(disk_.mutex_);
    disk_.drop_pages(divide_up(size, kPage), ~uint64_t{0});
    disk_.size_ = size;
    return {};
  }

  Result<uint64_t> size() override {
    const Lock lock(disk_.mutex_);
    return disk_.size_;
  }

  Result<uint64_t> free_bytes() override {
    const Lock lock(disk_.mutex_);
    return disk_.capacity_ - std::min(disk_.capacity_, disk_.pages_.size() * kPage);
  }

  Result<bool> try_lock(uint64_t number, PinMode mode) override {
    const Lock lock(disk_.mutex_);
    if (is_shared_) return true;
    if (conflicts(number, mode)) return false;
    disk_.locks_[number][this] = mode;
    return true;
  }

  Result<std::optional<uint64_t>> find_lock(uint64_t first, uint64_t count) override {
    const Lock lock(disk_.mutex_);
    for (const auto& [number, holders] : disk_.locks_) {
      if (number - first < count && conflicts(number, PinMode::kExclusive)) return number;
    }
    return std::nullopt;
  }

  bool is_shared() const override { return is_shared_; }

 private:
  bool conflicts(uint64_t number, PinMode mode) REQUIRES(disk_.mutex_) {
    return std::ranges::any_of(disk_.locks_[number], [&](const auto& holder) {
      return holder.first != this && std::min(holder.second, mode) != PinMode::kNone &&
             std::max(holder.second, mode) == PinMode::kExclusive;
    });
  }

  const std::shared_ptr<SimDisk> owner_;
  SimDisk& disk_;
  const bool is_shared_;
};

std::unique_ptr<Disk> SimDisk::open() {
  return std::make_unique<Handle>(shared_from_this(), false);
}

std::unique_ptr<Disk> SimDisk::open_elsewhere() {
  return std::make_unique<Handle>(shared_from_this(), true);
}

void SimDisk::set_page(uint64_t number, Page page) {
  bad_pages_.erase(number);
  history_[number].push_back(std::exchange(pages_[number], std::move(page)));
}

void SimDisk::drop_pages(uint64_t first, uint64_t end) {
  for (auto page = pages_.lower_bound(first); page != pages_.end() && page->first < end;) {
    if (page->second) set_page(page->first, nullptr);
    page = pages_.erase(page);
  }
}

Status SimDisk::allocate(uint64_t offset, uint64_t length) {
  for (uint64_t number = offset / kPage; number < divide_up(offset + length, kPage); ++number) {
    if (pages_.size() * kPage >= capacity_ && !pages_.contains(number)) return Error(ENOSPC);
    pages_.try_emplace(number);
    size_ = std::max(size_, (number + 1) * kPage);
  }
  return {};
}

Result<std::unique_ptr<Backend>> SimDisk::create_backend(Environment& /*environment*/) {
  return create_disk_backend(open(), "sim");
}

Result<std::unique_ptr<Backend>> SimDisk::open_backend(OpenMode mode, Environment& environment) {
  return open_disk_backend(open(), "sim", mode, environment);
}

std::shared_ptr<SimDisk> SimDisk::crash(uint64_t seed) {
  constexpr uint64_t kTornBytes = 512;
  std::mt19937_64 random(seed);
  // From "nothing arrived" to "everything did": a bug may need either extreme.
  const uint64_t percent_kept = std::array{0, 10, 50, 90, 100}[random() % 5];
  const bool tears = random() % 2 == 0;

  auto image = std::make_shared<SimDisk>();
  const Lock lock(mutex_);
  const Lock image_lock(image->mutex_);
  image->pages_ = pages_;
  image->capacity_ = capacity_;
  image->is_encrypted = is_encrypted;
  for (const auto& [number, earlier] : history_) {
    const Page latest = image->pages_[number];
    const auto choose = [&, &versions = earlier] {
      return random() % 100 < percent_kept ? latest : versions[random() % versions.size()];
    };
    if (!tears) {
      image->pages_[number] = choose();
      continue;
    }
    auto torn = std::make_shared<std::array<char, kPage>>();
    for (uint64_t at = 0; at < kPage; at += kTornBytes) {
      if (random() % 64 == 0) {
        std::generate_n(&(*torn)[at], kTornBytes, [&] { return static_cast<char>(random()); });
      } else if (const Page version = choose()) {
        std::memcpy(&(*torn)[at], &(*version)[at], kTornBytes);
      }
    }
    image->pages_[number] = std::move(torn);
  }
  // Space that was given back may be another file's by now, so a hole must stay one.
  for (const auto& [number, earlier] : history_) {
    if (!pages_.contains(number) && image->pages_.size() * kPage > capacity_) {
      image->pages_.erase(number);
    }
  }
  image->size_ = image->synced_size_ = random() % 2 == 0 ? size_ : synced_size_;
  image->drop_pages(divide_up(image->size_, kPage), ~uint64_t{0});
  image->history_.clear();
  return image;
}

void SimDisk::set_capacity(uint64_t bytes) {
  const Lock lock(mutex_);
  capacity_ = bytes;
}

void SimDisk::flip_bit(uint64_t offset, int bit) {
  const Lock lock(mutex_);
  Page& page = pages_[offset / kPage];
  auto changed =
      std::make_shared<std::array<char, kPage>>(page ? *page : std::array<char, kPage>{});
  (*changed)[offset % kPage] = static_cast<char>((*changed)[offset % kPage] ^ 1 << bit);
  page = std::move(changed);
}

void SimDisk::destroy_sector(uint64_t offset, bool gives_errors) {
  const Lock lock(mutex_);
  pages_[offset / kPage] = nullptr;
  if (gives_errors) bad_pages_.insert(offset / kPage);
}

void SimDisk::skip_next_sync() {
  const Lock lock(mutex_);
  skips_sync_ = true;
}

bool SimDisk::is_synced() {
  const Lock lock(mutex_);
  return history_.empty() && size_ == synced_size_;
}

uint64_t SimDisk::last_write_offset() {
  const Lock lock(mutex_);
  return last_write_offset_;
}

uint64_t SimDisk::allocated_bytes() {
  const Lock lock(mutex_);
  return pages_.size() * kPage;
}

std::vector<uint64_t> SimDisk::telling_offsets() {
  constexpr uint64_t kShortGap = 4;
  const std::string bytes = contents();
  std::vector<uint64_t> offsets;
  for (uint64_t offset = 0, end = 0; offset < bytes.size(); ++offset) {
    if (bytes[offset] != 0) end = offset + kShortGap;
    if (offset < end) offsets.push_back(offset);
  }
  return offsets;
}

std::string SimDisk::contents() {
  const std::unique_ptr<Disk> file = open();
  std::string bytes(*file->size(), '\0');
  file->read(0, bytes).take();
  return bytes;
}

std::shared_ptr<SimDisk> SimDisk::holding(std::string contents) {
  auto disk = std::make_shared<SimDisk>();
  const std::unique_ptr<Disk> file = disk->open();
  const uint64_t size = contents.size();
  contents.resize(round_up(size, kPage));
  file->write(0, contents).take();
  file->truncate(size).take();
  file->sync().take();
  return disk;
}

}  // namespace bigdir::test
