#include "client/cli/names.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>

#include "base/text.h"
#include "client/cli/json.h"

namespace bigdir::cli {
namespace {

struct TypeName {
  uint32_t bits;
  char letter;
  std::string_view word;
};

constexpr TypeName kTypeNames[] = {
    {S_IFREG, '-', "file"},    {S_IFDIR, 'd', "directory"}, {S_IFLNK, 'l', "symlink"},
    {S_IFIFO, 'p', "fifo"},    {S_IFCHR, 'c', "char"},      {S_IFBLK, 'b', "block"},
    {S_IFSOCK, 's', "socket"},
};

const TypeName& type_name(uint32_t mode) {
  const TypeName* found = std::ranges::find(kTypeNames, mode & S_IFMT, &TypeName::bits);
  return found != std::end(kTypeNames) ? *found : kTypeNames[0];
}

}  // namespace

std::string shell_quoted(std::string_view name) {
  if (name.find('\'') == std::string_view::npos && one_line(name) == name) {
    const bool is_plain = name.find_first_of(" !\"#$&()*;<>?[\\]^`{|}~") == std::string_view::npos;
    return is_plain ? std::string(name) : fmt::format("'{}'", name);
  }
  const auto escape = [](const Utf8Char& c) { return c.bytes == "\n" ? "\\n" : one_line(c.bytes); };
  const std::string text = absl::StrReplaceAll(std::string(name), {{"\\", "\\\\"}, {"'", "\\'"}});
  return "$'" + escape_unprintable(text, "", escape) + "'";
}

std::string member_json(std::string_view path, const ops::Member& member) {
  const Attr& attr = member.attr;
  JsonObject fields{{"path", path},
                    {"type", type_name(attr.mode).word},
                    {"size", attr.size},
                    {"mode", attr.mode & ALLPERMS},
                    {"uid", attr.uid},
                    {"gid", attr.gid},
                    {"links", attr.links},
                    {"inode", raw(attr.ino)},
                    {"mtime", attr.mtime.seconds},
                    {"mtime_nsec", attr.mtime.nanoseconds}};
  if (!member.target.empty()) fields.push_back({"target", member.target});
  return json_line(std::move(fields));
}

std::string_view type_word(FileType type) { return type_name(uint32_t{raw(type)} << 12).word; }

std::string mode_text(uint32_t mode) {
  std::string text = "?rwxrwxrwx";
  text[0] = type_name(mode).letter;
  for (int bit = 0; bit < 9; ++bit) {
    if ((mode >> bit & 1) == 0) text[9 - bit] = '-';
  }
  if ((mode & S_ISUID) != 0) text[3] = text[3] == 'x' ? 's' : 'S';
  if ((mode & S_ISGID) != 0) text[6] = text[6] == 'x' ? 's' : 'S';
  if ((mode & S_ISVTX) != 0) text[9] = text[9] == 'x' ? 't' : 'T';
  return text;
}

const std::string& OwnerNames::user(uint32_t uid) {
  std::string& name = users_[uid];
  if (!name.empty()) return name;
  const passwd* found = ::getpwuid(uid);
  return name = found != nullptr ? found->pw_name : std::to_string(uid);
}

const std::string& OwnerNames::group(uint32_t gid) {
  std::string& name = groups_[gid];
  if (!name.empty()) return name;
  const struct group* found = ::getgrgid(gid);
  return name = found != nullptr ? found->gr_name : std::to_string(gid);
}

}  // namespace bigdir::cli
