#include "fs/proxy/xattrs.h"

#include "fs/proxy/inodes.h"

namespace bigdir::proxy {
namespace {

using XattrChange = std::function<Status(const Place&)>;

Status change_xattr(Core& core, Ino ino, std::string_view name, XattrChange change) {
  // An ACL sets the mode too.
  const bool is_acl = name.starts_with("system.");
  Status status = core.ask({{Need::kInode, ino}}, [=, &core](Turn& turn) -> Status {
    TRY(change_inode(core, ino, turn, change));
    if (is_acl && turn.places[0].inode->type == FileType::kDirectory) {
      (void)fetch_attributes(core, ino, turn);
    }
    return {};
  });
  if (is_acl) core.front.tell([&](FrontCache& front) { front.drop_attributes(ino); });
  return status;
}

}  // namespace

Result<std::string> read_xattr(Core& core, Ino ino, std::string_view name) {
  {
    const Lock lock(core.mutex);
    Node& node = *TRY(core.find(ino));
    std::optional<Result<std::string>> known = core.cache.fresh_xattr(node, name);
    core.counters.xattrs.count(known.has_value());
    if (known && known->code() == EOPNOTSUPP) return *known;
    core.guesser.reading_xattr(node, name);
    if (known) {
      core.counters.guesses_used += std::exchange(node.xattrs->guessed, false);
      return *std::move(known);
    }
  }
  return core.ask({{Need::kInode, ino}}, [&core, ino, name = std::string(name)](Turn& turn) {
    Result<std::string> answer = core.source->get_xattr(turn.places[0], name);
    const Lock lock(core.mutex);
    core.cache.learn_xattr(core.node(ino), name, answer, turn.since);
    return answer;
  });
}

Result<std::vector<std::string>> read_xattr_names(Core& core, Ino ino) {
  const std::string list = TRY(read_xattr(core, ino, kXattrNames));
  std::vector<std::string> names;
  for (size_t at = 0; at < list.size(); at += names.back().size() + 1) {
    names.emplace_back(list.c_str() + at);
  }
  return names;
}

Status write_xattr(Core& core, Ino ino, std::string_view name, std::string_view value,
                   XattrMode mode) {
  {
    const Lock lock(core.mutex);
    const FileId& id = TRY(core.find(ino))->attr.id;
    if (core.cache.xattr_support.lacks(id, XattrSupport::kSet, name, core.cache.now())) {
      return Error(EOPNOTSUPP);
    }
  }
  return change_xattr(
      core, ino, name,
      [&core, name = std::string(name), value = std::string(value), mode](const Place& place) {
        Status status = core.source->set_xattr(place, name, value, mode);
        const Lock lock(core.mutex);
        core.cache.xattr_support.learn(*place.inode, XattrSupport::kSet, name, status.code(),
                                       core.cache.begin().expires);
        return status;
      });
}

Status erase_xattr(Core& core, Ino ino, std::string_view name) {
  Status status =
      change_xattr(core, ino, name, [&core, name = std::string(name)](const Place& place) {
        return core.source->remove_xattr(place, name);
      });
  // The kernel refuses a program that lacks the privilege. So this is the kernel itself, before a
  // write that needs none, and with which the source removes the attribute.
  return name == kCapabilityXattr && status.code() == EPERM && geteuid() != 0 ? Status() : status;
}

}  // namespace bigdir::proxy
