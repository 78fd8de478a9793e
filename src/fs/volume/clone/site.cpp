#include "fs/volume/clone/site.h"

#include <fmt/core.h>

#include <filesystem>

#include "base/text.h"
#include "engine/clone.h"

namespace bigdir::cloning {
namespace {

// Only a ring of forged superblocks is longer.
constexpr int kMaxAncestors = 256;

Result<std::unique_ptr<Backend>> open_parent(Site& site, const std::string& location,
                                             const Parent& parent, const Cipher* cipher) {
  Result<std::unique_ptr<Backend>> backend = site.open(location, OpenMode::kSnapshot, cipher);
  if (backend.code() == ENOENT)
    return Error(ENOLINK, fmt::format("its parent, {}, is gone", location));
  if (!backend.ok()) return backend.error().within("cannot open its parent");
  if (TRY(superblock_of(**backend)).uuid != parent.uuid) {
    return Error(ENOLINK,
                 fmt::format("its parent, {}, is gone, and another volume is there", location));
  }
  // Checksums still guard what is read.
  const Result<bool> is_pinned = has_pin(**backend, parent.pin);
  if (is_pinned.is(Error::kDamage) || TRY(is_pinned)) return backend;
  return Error(ENOLINK, fmt::format("it has been released from its parent, {}, whose blocks it "
                                    "needs",
                                    location));
}

Result<std::unique_ptr<Backend>> add_ancestors_up_to(int limit, Site& site,
                                                     std::unique_ptr<Backend> backend,
                                                     const std::string& location) {
  // It is for the caller to explain a superblock that cannot be used.
  const Result<Superblock> superblock = superblock_of(*backend);
  if (!superblock.ok() && is_transient(superblock.error())) return superblock.error();
  if (!superblock.ok() || !superblock->is_clone()) return backend;
  const Parent& parent = superblock->parent;
  Error failure(ELOOP, "it has too many ancestors");
  if (parent.is_merged) {
    failure = Error(ENOLINK, fmt::format("it has been merged into {}, and can be deleted",
                                         place_named_by(parent.location)));
  } else if (limit > 0) {
    std::optional<Error> cause;
    for (const std::string& place : places_of(parent.location, location)) {
      auto opened = open_parent(site, place, parent, backend->cipher());
      if (opened.ok()) opened = add_ancestors_up_to(limit - 1, site, opened.take(), place);
      if (opened.ok()) return with_parent(std::move(backend), opened.take(), parent.first_serial);
      cause = opened.error();
    }
    failure = cause.value_or(damaged("superblock: it names no parent"));
  }
  return failure.within(backend->name());
}

}  // namespace

Result<std::string> refer_to(const std::string& target, const std::string& from) {
  std::string reference = target;
  if (target.starts_with('/') && from.starts_with('/')) {
    const std::filesystem::path directory = std::filesystem::path(from).parent_path();
    reference.append(1, '\0').append(std::filesystem::path(target).lexically_relative(directory));
  }
  if (reference.size() > kMaxLocationBytes) reference = target;
  if (reference.size() > kMaxLocationBytes) return Error(ENAMETOOLONG).within(target);
  return reference;
}

std::vector<std::string> places_of(std::string_view reference, const std::string& from) {
  const std::vector<std::string_view> parts = split(reference, '\0');
  std::vector<std::string> places;
  if (parts.size() > 1 && from.starts_with('/'))
    places.push_back((std::filesystem::path(from).parent_path() / parts[1]).lexically_normal());
  if (!parts.empty() && (places.empty() || places[0] != parts[0])) places.emplace_back(parts[0]);
  return places;
}

std::string place_named_by(std::string_view reference) {
  return std::string(reference.substr(0, reference.find('\0')));
}

Result<Superblock> superblock_of(Backend& backend) {
  const Result<std::string> stored =
      backend.cipher() == nullptr ? backend.first_superblock() : backend.read_superblock();
  return backend.named(stored.ok() ? decode_superblock(*stored) : stored.error());
}

bool is_transient(const Error& error) {
  return error.is(Error::kFatal, Error::kOutage, Error::kTimedOut, Error::kInterrupted,
                  Error::kCancelled);
}

Result<std::unique_ptr<Backend>> add_ancestors(Site& site, std::unique_ptr<Backend> backend,
                                               const std::string& location) {
  return add_ancestors_up_to(kMaxAncestors, site, std::move(backend), location);
}

}  // namespace bigdir::cloning
