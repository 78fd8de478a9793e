// Modes, owners, times and extended attributes.

#include <sys/xattr.h>

#include "client/lib/shared.h"

namespace bigdir {
inline namespace v2 {
namespace {

// Returns the value of `work`, which is given the session and the file at `path`.
template <class Work>
auto on_file(const Volume& volume, std::string_view path, Link link, Work work) {
  using Outcome = std::invoke_result_t<Work, Session&, const Attr&>;
  return Volume::Shared::of(volume)->call(path, [&](Session& session) -> Outcome {
    const Located place = TRY(session.paths.find(path, last_link_of(link)));
    return work(session, *place.attr);
  });
}

Result<std::optional<Time>> time_of(const std::optional<timespec>& time) {
  if (!time || time->tv_nsec == UTIME_OMIT) return std::nullopt;
  if (time->tv_nsec == UTIME_NOW) return kTimeNow;
  if (time->tv_nsec < 0 || time->tv_nsec >= kNanosecondsPerSecond) return Error(EINVAL);
  return Time{time->tv_sec, static_cast<uint32_t>(time->tv_nsec)};
}

// As in chown(2), -1 stands for no change.
std::optional<uint32_t> id_of(std::optional<uint32_t> id) {
  return id == UINT32_MAX ? std::nullopt : id;
}

}  // namespace

void Volume::set_attributes(std::string_view path, const Attributes& attributes, Link link) {
  on_file(*this, path, link, [&](Session& session, const Attr& attr) -> Status {
    AttrChange change{.mode = attributes.mode,
                      .uid = id_of(attributes.owner),
                      .gid = id_of(attributes.group),
                      .atime = TRY(time_of(attributes.accessed)),
                      .mtime = TRY(time_of(attributes.modified))};
    const Caller& caller = session.paths.caller();
    if ((attributes.owner || attributes.group) && S_ISREG(attr.mode)) {
      TRY(drop_capabilities(*session.fs, attr.ino));
      if (!change.mode && (attr.mode & kSetIdBits) != 0)
        change.mode = caller.mode_after_chown(attr);
    }
    TRY(session.fs->set_attr(caller, attr.ino, change));
    if ((attributes.mode.value_or(0) & kSetIdBits) != 0) ++session.privilege_grants;
    return {};
  });
}

std::string Volume::get_xattr(std::string_view path, std::string_view name, Link link) const {
  return on_file(*this, path, link, [&](Session& session, const Attr& attr) {
    return session.fs->get_xattr(session.paths.caller(), attr.ino, name);
  });
}

std::vector<std::string> Volume::list_xattrs(std::string_view path, Link link) const {
  return on_file(*this, path, link, [&](Session& session, const Attr& attr) {
    return session.fs->list_xattrs(session.paths.caller(), attr.ino);
  });
}

void Volume::set_xattr(std::string_view path, std::string_view name, std::string_view value,
                       int flags, Link link) {
  on_file(*this, path, link, [&](Session& session, const Attr& attr) -> Status {
    if (flags != 0 && flags != XATTR_CREATE && flags != XATTR_REPLACE) return Error(EINVAL);
    const XattrMode mode = flags == 0              ? XattrMode::kSet
                           : flags == XATTR_CREATE ? XattrMode::kCreate
                                                   : XattrMode::kReplace;
    TRY(session.fs->set_xattr(session.paths.caller(), attr.ino, name, value, mode));
    if (name == kCapabilityXattr) ++session.privilege_grants;
    return {};
  });
}

void Volume::remove_xattr(std::string_view path, std::string_view name, Link link) {
  on_file(*this, path, link, [&](Session& session, const Attr& attr) {
    return session.fs->remove_xattr(session.paths.caller(), attr.ino, name);
  });
}

}  // namespace v2
}  // namespace bigdir
