#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "fs/source/source.h"
#include "ops/archive/host_io.h"
#include "ops/bulk/place.h"

namespace bigdir::cli {

// VOLUME:/path.
struct VolumePath {
  std::string volume;
  std::string path;

  // Nothing for a path of the host. Both may contain a colon, so this checks which files exist.
  static std::optional<VolumePath> parse(const std::string& text);
};

struct OpenPlace {
  std::unique_ptr<ops::Place> place;
  std::string top_name;              // Its last name.
  std::filesystem::path mounted_at;  // The place itself, if it is in a mount.
  ops::HostId volume_file;           // Zeros for mem: and for a bucket.
  Store* store = nullptr;            // Of a volume that was opened here.

  bool is_mounted() const { return !mounted_at.empty(); }
};

enum class PlaceUse : uint8_t {
  kRead,
  kChange,
  kWarm,  // In any mount, walks go through the kernel. They read contents, but send none.
};

// Fails unless `name` is a volume that exists. A bucket is not checked.
Result<Source> existing_volume(const std::string& name);

// Opens places one after another. Those in the same volume share one opening of it.
class Places {
 public:
  Places(PlaceUse use, std::vector<std::string> option_lists)
      : use_(use), option_lists_(std::move(option_lists)) {}
  ~Places() { (void)close(); }

  // Valid until the next call. Errors name the place, or its volume.
  Result<OpenPlace> open(const std::string& text, LastLink last_link);
  Result<OpenPlace> open_in_volume(const VolumePath& where, LastLink last_link);
  // Makes the volume of `text`, unless it exists.
  Status create_volume(const std::string& text) const;
  // Whether `inner` is or would be at or below `outer`, in the volume that was opened last.
  Result<bool> lies_within(std::string_view inner, std::string_view outer) const;
  // Makes every change to a volume durable.
  Status close();

 private:
  Paths paths() const;

  const PlaceUse use_;
  const std::vector<std::string> option_lists_;
  std::string location_;
  std::unique_ptr<LocalFilesystem> volume_;
  Store* store_ = nullptr;  // Under it.
};

}  // namespace bigdir::cli
