#include "fs/volume/clone/sim_site.h"

#include "engine/backend/s3/rig/bucket_disk.h"
#include "fs/volume/clone/messages.h"
#include "fs/volume/rig/sim_volume.h"

namespace bigdir::test {

class SimSite::SimInbox final : public Inbox {
 public:
  SimInbox(SimSite& site, const std::string& location) : site_(site), folder_(location + "/") {}

  Status put(const std::string& name, std::string_view message) override {
    TRY(site_.before(DiskOp::kWrite));
    site_.messages_.emplace(folder_ + name, message);
    return {};
  }

  Result<std::optional<std::string>> get(const std::string& name) override {
    TRY(site_.before(DiskOp::kRead));
    const auto found = site_.messages_.find(folder_ + name);
    if (found != site_.messages_.end()) return found->second;
    if (name.ends_with(cloning::kReplySuffix) && site_.while_waiting) site_.while_waiting();
    return std::nullopt;
  }

  Status remove(const std::string& name) override {
    TRY(site_.before(DiskOp::kPunch));
    site_.messages_.erase(folder_ + name);
    return {};
  }

  Result<std::vector<std::string>> list() override {
    TRY(site_.before(DiskOp::kRead));
    std::vector<std::string> names;
    for (const auto& [name, message] : site_.messages_) {
      if (name.starts_with(folder_)) names.push_back(name.substr(folder_.size()));
    }
    return names;
  }

 private:
  SimSite& site_;
  const std::string folder_;
};

Status SimSite::before(DiskOp op) {
  return std::this_thread::get_id() == thread_ && hook ? hook(op) : Status();
}

void SimSite::add(const std::string& location, std::shared_ptr<SimDisk> disk) {
  disk->set_hook([this](DiskOp op) { return before(op); });
  disks_[location] = std::move(disk);
}

Result<std::unique_ptr<Backend>> SimSite::open(const std::string& location, OpenMode mode,
                                               const Cipher* /*cipher*/) {
  if (!has(location)) return Error(ENOENT).within(location);
  if (location == out_of_reach) return Error(Error::kTimedOut, "no answer");
  return disk(location).open_backend(mode, environment_);
}

Result<std::unique_ptr<Backend>> SimSite::create(const std::string& location,
                                                 const Cipher* /*cipher*/) {
  if (has(location)) return Error(EEXIST).within(location);
  BucketOptions options = kWithoutThreads;
  options.grace = {};
  add(location, medium_ == Medium::kBucket ? std::make_shared<BucketDisk>(options)
                                           : std::make_shared<SimDisk>());
  return disk(location).create_backend(environment_);
}

Status SimSite::remove(const std::string& location) {
  TRY(before(DiskOp::kPunch));
  disks_.erase(location);
  return {};
}

Result<std::unique_ptr<Inbox>> SimSite::open_inbox(const std::string& location) {
  return std::make_unique<SimInbox>(*this, location);
}

Result<VolumeOptions> SimSite::options_for(const std::string& /*location*/) {
  return tiny_options();
}

std::unique_ptr<SimSite> SimSite::crash(uint64_t seed) {
  auto image = std::make_unique<SimSite>(medium_, seed + 1000);
  for (const auto& [location, stored] : disks_) image->add(location, stored->crash(seed));
  image->messages_ = messages_;
  image->environment_.sleep(environment_.uptime());
  return image;
}

void SimSite::pass_an_hour() {
  environment_.sleep(std::chrono::hours(1));
  for (const auto& [location, stored] : disks_) {
    if (medium_ == Medium::kBucket)
      static_cast<BucketDisk&>(*stored).bucket->pass(std::chrono::hours(1));
  }
}

}  // namespace bigdir::test
