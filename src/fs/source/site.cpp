#include "fs/source/site.h"

#include <unistd.h>

#include <filesystem>

#include "base/machine.h"
#include "engine/backend/file/file_inbox.h"
#include "engine/backend/s3/bucket_inbox.h"
#include "fs/source/volumes.h"

namespace bigdir {
namespace {

class HostSite final : public cloning::Site {
 public:
  explicit HostSite(SourceOptions options) : options_(std::move(options)) {
    options_.read_only = options_.mounted = options_.follow = options_.branch = false;
    options_.snapshot = options_.superblock = "";
    options_.size_bytes = options_.dirty_bytes = options_.dirhash_max_bytes = std::nullopt;
    options_.cipher = nullptr;
  }

  Result<std::unique_ptr<Backend>> open(const std::string& location, OpenMode mode,
                                        const Cipher* cipher) override {
    SourceOptions options = with(cipher);
    // Parents and clones are read beside a volume that has most of the budget.
    options.memory_bytes =
        std::max(memory_budget(options, usable_memory_bytes()) / 4, 2 * kMinMemoryBytes);
    return open_without_parent(at(location), options, mode);
  }

  Result<std::unique_ptr<Backend>> try_lock(const std::string& location,
                                            const Cipher* cipher) override {
    SourceOptions options = with(cipher);
    options.wait = Duration::zero();
    return open_without_parent(at(location), options, OpenMode::kWrite);
  }

  Result<std::unique_ptr<Backend>> create(const std::string& location,
                                          const Cipher* cipher) override {
    return create_backend(at(location), with(cipher));
  }

  Status remove(const std::string& location) override {
    if (at(location).in_bucket()) return remove_bucket_superblock(*TRY(connect(location)));
    return ::unlink(location.c_str()) == 0 || errno == ENOENT ? Status()
                                                              : Error::from_errno(location);
  }

  Result<std::unique_ptr<Inbox>> open_inbox(const std::string& location) override {
    if (at(location).in_bucket()) return open_bucket_inbox(TRY(connect(location)));
    return open_file_inbox(location);
  }

  Result<VolumeOptions> options_for(const std::string& location) override {
    return volume_options(at(location), options_);
  }

  Environment& environment() override { return Environment::system(); }

 private:
  static Source at(const std::string& location) {
    return {SourceKind::kVolume, location, location};
  }

  SourceOptions with(const Cipher* cipher) const {
    SourceOptions options = options_;
    options.cipher = cipher;
    return options;
  }

  Result<std::unique_ptr<s3::Client>> connect(const std::string& location) {
    return s3::Client::make(TRY(s3::connect(location)),
                            options_.timeout.value_or(BackendTraits().timeout), environment());
  }

  SourceOptions options_;
};

}  // namespace

std::unique_ptr<cloning::Site> make_site(SourceOptions options, bool caches) {
  if (!caches) {
    options.cache.clear();
    options.cache_bytes.reset();
  }
  return std::make_unique<HostSite>(std::move(options));
}

std::string site_location(const Source& source) {
  if (source.in_bucket()) return source.location;
  std::error_code error;
  const std::string path = std::filesystem::weakly_canonical(source.location, error);
  return error ? source.location : path;
}

}  // namespace bigdir
