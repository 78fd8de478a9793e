#pragma once

#include <map>
#include <thread>

#include "fs/volume/clone/site.h"
#include "fs/volume/rig/sim_disk.h"
#include "support/fake_environment.h"

namespace bigdir::test {

enum class Medium : bool { kFile, kBucket };

// Simulated volumes of one kind, with their inboxes, which can all fail or lose power together.
class SimSite final : public cloning::Site {
 public:
  explicit SimSite(Medium medium, uint64_t seed = 1) : medium_(medium), environment_(seed) {}

  Result<std::unique_ptr<Backend>> open(const std::string& location, OpenMode mode,
                                        const Cipher* cipher) override;
  Result<std::unique_ptr<Backend>> try_lock(const std::string& location,
                                            const Cipher* cipher) override {
    return open(location, OpenMode::kWrite, cipher);
  }
  Result<std::unique_ptr<Backend>> create(const std::string& location,
                                          const Cipher* cipher) override;
  Status remove(const std::string& location) override;
  Result<std::unique_ptr<Inbox>> open_inbox(const std::string& location) override;
  Result<VolumeOptions> options_for(const std::string& location) override;
  Environment& environment() override { return environment_; }

  bool has(const std::string& location) const { return disks_.contains(location); }
  SimDisk& disk(const std::string& location) { return *disks_.at(location); }
  size_t count_messages() const { return messages_.size(); }
  // What a power cut at this moment might leave.
  std::unique_ptr<SimSite> crash(uint64_t seed);
  // Every lease runs out.
  void pass_an_hour();

  // Runs before each operation on a volume or an inbox, of the thread that made this.
  SimDisk::Hook hook;
  // Runs whenever somebody looks for a reply that is not there.
  std::function<void()> while_waiting;
  // Opening the volume there times out.
  std::string out_of_reach;

 private:
  class SimInbox;

  void add(const std::string& location, std::shared_ptr<SimDisk> disk);
  Status before(DiskOp op);

  const Medium medium_;
  FakeEnvironment environment_;
  const std::thread::id thread_ = std::this_thread::get_id();
  std::map<std::string, std::shared_ptr<SimDisk>> disks_;
  std::map<std::string, std::string> messages_;
};

}  // namespace bigdir::test
