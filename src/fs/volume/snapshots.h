#pragma once

#include "engine/backend/backend.h"
#include "fs/snapshots.h"

namespace bigdir {

class Engine;

// Safe beside a writer.
Result<std::vector<SnapshotInfo>> list_snapshots(Backend& backend);

class VolumeSnapshots final : public Snapshots {
 public:
  explicit VolumeSnapshots(Engine& engine) : engine_(engine) {}

  Status create(const std::string& name) override;
  Status remove(const std::string& name) override;
  Result<std::vector<SnapshotInfo>> list() override;

 private:
  Status check_writable() const;

  Engine& engine_;
};

}  // namespace bigdir
