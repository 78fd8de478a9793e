#include "fs/posix/xattr_set.h"

namespace bigdir::posix {
namespace {

constexpr size_t kXattrHeaderBytes = 4;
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
  while (!encoded.empty()) {
    if (encoded.size() < kXattrHeaderBytes) return damaged_xattrs();
    const auto byte = [&](size_t index) -> size_t { return static_cast<uint8_t>(encoded[index]); };
    const size_t name_bytes = byte(0);
    const size_t value_bytes = byte(1) | byte(2) << 8 | byte(3) << 16;
    encoded.remove_prefix(kXattrHeaderBytes);
    if (value_bytes > kMaxXattrValueBytes || name_bytes + value_bytes > encoded.size()) {
      return damaged_xattrs();
    }

    const std::string_view name = encoded.substr(0, name_bytes);
    if (name <= previous || name.find('\0') != std::string_view::npos) return damaged_xattrs();
    set.values_.emplace_hint(set.values_.end(), name, encoded.substr(name_bytes, value_bytes));
    encoded.remove_prefix(name_bytes + value_bytes);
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

std::vector<std::string> XattrSet::names() const {
  std::vector<std::string> names;
  names.reserve(values_.size());
  for (const auto& [name, value] : values_) names.push_back(name);
  return names;
}

void XattrSet::set(std::string_view name, std::optional<std::string_view> value) {
  if (value) {
    values_[std::string(name)] = *value;
  } else {
    erase(name);
  }
}

bool XattrSet::erase(std::string_view name) {
  return get(name).has_value() && values_.erase(std::string(name)) > 0;
}

}  // namespace bigdir::posix
