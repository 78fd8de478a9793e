#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>

#include "base/result.h"
#include "base/unique_fd.h"
#include "engine/backend/file/host_cache.h"

namespace bigdir {

// Reads files of one filesystem through the host's page cache, and has the host fetch what lies
// around scattered reads that miss it. Any thread may call.
class HostReader {
 public:
  using File = std::shared_ptr<const UniqueFd>;

  explicit HostReader(bool is_on_share = false) : is_on_share_(is_on_share) {}

  // Reads fewer bytes than asked only at the end of the file. `number` tells short files apart.
  Result<size_t> read(const File& file, uint64_t offset, std::span<char> into, uint64_t number = 0);

 private:
  void fetch_from_share(const File& file, uint64_t offset, uint64_t length);
  std::optional<size_t> read_cached(int fd, uint64_t offset, std::span<char> into);

  const bool is_on_share_;
  ReadAround read_around_;
  ShareReadAround share_read_around_;
  std::atomic<bool> reads_without_waiting_ = true;
};

}  // namespace bigdir
