#include "engine/backend/file/disk.h"

#include <fmt/core.h>

namespace bigdir {

// Both give the same errno. It is a bad sector if it recurs while another sector can be read.
Result<size_t> read_or_diagnose(Disk& disk, uint64_t offset, std::span<char> into) {
  const auto may_be_bad_sector = [](int code) {
    return code == EIO || code == EBADMSG || code == EUCLEAN || code == EILSEQ || code == ENODATA;
  };
  Result<size_t> count = disk.read(offset, into);
  if (!may_be_bad_sector(count.code())) return count;
  const auto host_answers = [&] {
    std::string sector(kSectorBytes, '\0');
    return disk.read_direct(0, sector).ok() || disk.read_direct(kSectorBytes, sector).ok();
  };
  if (!host_answers()) return count;
  count = disk.read(offset, into);
  if (!may_be_bad_sector(count.code()) || !host_answers()) return count;
  return Error(Error::kDamage, fmt::format("unreadable sector near byte {} of the volume file: {}",
                                           offset, count.error().message()));
}

}  // namespace bigdir
