#include "server/bypass/handovers.h"

#include <fmt/core.h>
#include <unistd.h>

#include "server/bypass/protocol/channel.h"

namespace bigdir::bypass {
namespace {

constexpr std::string_view kSecretPrefix = ".bigdir-";
// No store counts this far.
constexpr uint64_t kFirstMadeUpIno = uint64_t{1} << 63;

Attr made_up_directory(Ino ino, uint32_t owner) {
  return {.ino = ino,
          .mode = S_IFDIR | S_IWUSR | S_IXUSR,
          .links = 2,
          .uid = owner,
          .gid = ::getegid()};
}

}  // namespace

std::string Handovers::add(const Offer& offer) {
  Environment& world = Environment::system();
  std::string name = fmt::format("{}{:016x}{:016x}", kSecretPrefix, world.random(), world.random());
  const Lock lock(mutex_);
  const Ino directory{kFirstMadeUpIno + count_++};
  directories_[name] = directory;
  offers_[directory] = offer;
  return name;
}

void Handovers::remove(const std::string& name) {
  const Lock lock(mutex_);
  const auto entry = directories_.extract(name);
  if (!entry) return;
  // The kernel keeps even expired names, and with them the space of a file that has no other.
  invalidate_({Change::Kind::kEntry, entry.mapped(), kNameToOpen});
  invalidate_({Change::Kind::kEntry, entry.mapped(), kNameToCreate});
  invalidate_({Change::Kind::kEntry, offers_.extract(entry.mapped()).mapped().anchor, name});
}

std::optional<Attr> Handovers::made_up_attr(Ino ino) const {
  if (raw(ino) < kFirstMadeUpIno) return std::nullopt;
  const Lock lock(mutex_);
  const auto offer = offers_.find(ino);
  return made_up_directory(ino, offer != offers_.end() ? offer->second.uid : ::geteuid());
}

std::optional<Result<Attr>> Handovers::resolve(Ino dir, std::string_view name, bool creates) {
  const bool is_made_up = raw(dir) >= kFirstMadeUpIno;
  if (!is_made_up && (creates || !name.starts_with(kSecretPrefix))) return std::nullopt;
  Result<Attr> found = Error(ENOENT);
  Ino file = kNoIno;
  {
    const Lock lock(mutex_);
    if (!is_made_up) {
      // Only in the anchor, or it could be opened through a mount that allows more.
      const auto entry = directories_.find(std::string(name));
      if (entry == directories_.end() || offers_[entry->second].anchor != dir) return std::nullopt;
      found = made_up_directory(entry->second, offers_[entry->second].uid);
    } else if (const auto offer = offers_.find(dir); offer != offers_.end()) {
      if (creates && !offer->second.may_create) return Error(EACCES);
      if (name == (creates ? kNameToCreate : kNameToOpen)) file = offer->second.file;
    }
  }
  if (file != kNoIno) found = fs_.look_up_pinned(file);
  // The kernel must not keep these names.
  if (found.ok()) found->lifetime.left = Duration::zero();
  return found;
}

}  // namespace bigdir::bypass
