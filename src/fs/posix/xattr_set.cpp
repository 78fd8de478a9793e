#include "fs/posix/xattr_set.h"

#include "base/codec.h"

namespace bigdir::posix {
namespace {

constexpr uint64_t kMaxXattrListBytes = 64 * kKiB;

Error damaged_xattrs() { return {EIO, "extended attributes are damaged"}; }

}  // namespace

Result<XattrSet> XattrSet::load(ReadTransaction& tx, const Inode& inode) {
  if (!inode.has_xattrs) return XattrSet();
  return decode(TRY(tx.property(inode, Property::kXattrs)));
}

Result<XattrSet> XattrSet::decode(std::string_view encoded) {
  XattrSet set;
  std::string_view previous;
  for (Decoder in(encoded); !in.done();) {
    const size_t name_bytes = in.byte();
    const size_t value_bytes = in.fixed(3);
    const std::string_view name = in.bytes(name_bytes);
    const std::string_view value = in.bytes(value_bytes);
    if (!in.ok() || value_bytes > kMaxXattrValueBytes || name <= previous ||
        name.find('\0') != std::string_view::npos) {
      return damaged_xattrs();
    }
    set.values_.emplace_hint(set.values_.end(), name, value);
    previous = name;
  }
  return set;
}

Result<std::string> XattrSet::encode() const {
  std::string encoded;
  uint64_t list_bytes = 0;
  for (const auto& [name, value] : values_) {
    for (const size_t byte : {name.size(), value.size(), value.size() >> 8, value.size() >> 16}) {
      encoded += static_cast<char>(byte);
    }
    encoded.append(name).append(value);
    list_bytes += name.size() + 1;
  }
  if (encoded.size() > kMaxPropertyBytes || list_bytes > kMaxXattrListBytes) return Error(ENOSPC);
  return encoded;
}

std::optional<std::string_view> XattrSet::get(std::string_view name) const {
  const auto found = values_.find(name);
  if (found == values_.end()) return std::nullopt;
  return found->second;
}

Result<std::optional<Acl>> XattrSet::acl(std::string_view name) const {
  Result<std::optional<Acl>> parsed = Acl::parse(get(name).value_or(""));
  if (!parsed.ok()) return damaged_xattrs();
  return parsed;
}

void XattrSet::set(std::string_view name, std::optional<std::string_view> value) {
  if (value) {
    values_[std::string(name)] = *value;
  } else {
    erase(name);
  }
}

}  // namespace bigdir::posix
