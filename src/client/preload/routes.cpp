#include "client/preload/routes.h"

#include <linux/openat2.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "client/preload/spares.h"

namespace bigdir::preload {
namespace {

// To connect costs about as much as this many calls through the mount.
constexpr int kFirstSampleGap = 16;
constexpr int kLongestSampleGap = 256;
// About 5 ms. A change that this process could not have heard of shows after that.
constexpr uint64_t kRouteCycles = 1 << 24;

struct Route {
  File* anchor;  // Null if the slot is free.
  int dir;
  uint16_t length;
  std::array<char, 256> prefix;  // Empty, or with a slash at its end. Then a zero.
  Identity identity;
  uint64_t checked_era;
  uint64_t checked_at;

  Place place() const { return {dir, prefix.data()}; }
  bool matches(int from, std::string_view path) const {
    return anchor != nullptr && from == dir && path.starts_with({prefix.data(), length}) &&
           (length > 0 || path[0] != '/');
  }
};

std::array<Route, 16> routes;
size_t next_victim = 0;
uint32_t anchors_ever = 0;
std::atomic<bool> has_routes = false;
std::atomic<bool> is_cwd_known = false;
std::array<std::array<char, PATH_MAX>, 2> paths;

bool is_stopped = false;
bool is_eager = false;
int sample_gap = kFirstSampleGap;
constinit thread_local int calls_until_sample = kFirstSampleGap;
constinit thread_local bool wants_sample = false;

// Rises whenever a thread comes back from the kernel.
uint64_t era = 0;
constinit thread_local bool was_in_kernel = false;

void drop(Route& route) {
  if (route.anchor != nullptr) std::exchange(route.anchor, nullptr)->release(/*was_opened=*/true);
}

bool is_still_true(Route& route) {
  if (!route.anchor->is_connected()) return false;
  const uint64_t now = __builtin_ia32_rdtsc();
  const bool is_old = now - route.checked_at > kRouteCycles;
  if (!is_old && route.checked_era == era) return true;
  // A descriptor and the working directory change only by calls that the library sees.
  if (route.length > 0 && Identity::of(route.dir, route.prefix.data()) != route.identity) {
    return false;
  }
  route.anchor->connection->request_recheck();
  route.checked_era = era;
  route.checked_at = now;
  return true;
}

Route* known_route(int dir, std::string_view path) {
  if (std::exchange(was_in_kernel, false)) ++era;
  for (Route& route : routes) {
    if (!route.matches(dir, path)) continue;
    if (is_still_true(route)) return &route;
    drop(route);
  }
  return nullptr;
}

// The server learns from the kernel which directory the descriptor is.
File* open_anchor(const Identity& identity, Place place) {
  Connection* connection = Connection::to(identity, place);
  File* anchor = connection != nullptr ? File::allocate(*connection) : nullptr;
  if (anchor == nullptr) return nullptr;
  const long fd = sys(SYS_open_tree, place.dir, place.path, AT_EMPTY_PATH | O_CLOEXEC);
  const Reply& reply = connection->call(
      {.op = Op::kAnchor, .other = anchor->handle(), .flags = static_cast<int>(fd)});
  if (fd >= 0) sys(SYS_close, fd);
  const bool was_opened = !reply.is_declined && reply.result == 0;
  if (!was_opened || reply.stat.ino != identity.ino) return anchor->release(was_opened), nullptr;
  anchor->stat = reply.stat;
  anchor->anchor = ++anchors_ever;
  if (identity.is_mount_root) connection->note_root(identity.ino);
  return anchor;
}

// Such as /proc/self/fd/3/, which may be a placeholder.
bool has_magic_link(Place place) {
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS};
  const long fd = sys(SYS_openat2, place.dir, place.path, &how, sizeof how);
  if (fd >= 0) sys(SYS_close, fd);
  return fd < 0;
}

// Finds the shortest start of `path` that is in the same mount as its directory.
Route* discover_route(int dir, char* path, size_t length) {
  const auto identity_of_first = [&](size_t bytes) {
    const char next = std::exchange(path[bytes], '\0');
    const Identity identity = Identity::of(dir, path);
    path[bytes] = next;
    return identity;
  };
  const size_t directory_bytes = std::string_view(path, length).rfind('/') + 1;
  const Identity parent = identity_of_first(directory_bytes);
  if (Connection::is_refused(parent)) return nullptr;

  Route found{.dir = dir, .checked_era = era, .checked_at = __builtin_ia32_rdtsc()};
  for (found.length = path[0] == '/' ? 1 : 0;; ++found.length) {
    if (found.length > directory_bytes || found.length == found.prefix.size()) return nullptr;
    if (found.length > 0 && path[found.length - 1] != '/') continue;
    found.identity = found.length == directory_bytes ? parent : identity_of_first(found.length);
    if (found.identity.mount == parent.mount) break;
  }
  std::memcpy(found.prefix.data(), path, found.length);
  if (found.length > 0 && has_magic_link(found.place())) return nullptr;
  found.anchor = open_anchor(found.identity, found.place());
  if (found.anchor == nullptr) return nullptr;

  auto* slot = std::ranges::find(routes, nullptr, &Route::anchor);
  if (slot == routes.end()) slot = &routes[next_victim++ % routes.size()];
  drop(*slot);
  has_routes = true;
  return &(*slot = found);
}

// Once a process uses a mount, each directory that it starts from is worth one look.
bool is_new_base(int dir, std::string_view path) {
  if (path[0] == '/' || !has_routes) return false;
  return dir == AT_FDCWD ? !is_cwd_known.exchange(true) : base_of(dir) == Base::kUnknown;
}

}  // namespace

bool may_have_route(int dir, const char* path, bool is_urgent) {
  if (path == nullptr) return false;
  if (--calls_until_sample <= 0 || is_urgent || is_eager) wants_sample = true;
  return wants_sample || has_routes.load(std::memory_order_relaxed) || is_placeholder(dir);
}

std::optional<Target> find_target(int dir, const char* program_path, bool is_second) {
  char* const buffer = paths[is_second ? 1 : 0].data();
  const long length = bigdir_copy_string(buffer, program_path, PATH_MAX);
  if (length <= 0 || length == PATH_MAX) return std::nullopt;
  const std::string_view path(buffer, length);
  if (path[0] == '/') dir = AT_FDCWD;

  if (File* directory = file_at(dir)) {
    if (!directory->is_connected()) return std::nullopt;
    if (was_in_kernel) directory->connection->request_recheck();
    if (std::exchange(was_in_kernel, false)) ++era;
    return Target{directory, {dir, ""}, path};
  }
  if (dir != AT_FDCWD && (dir < 0 || dir >= kMaxDescriptors || is_spare(dir))) return std::nullopt;
  Route* route = known_route(dir, path);
  if (route == nullptr && !is_stopped && (wants_sample || is_new_base(dir, path))) {
    route = discover_route(dir, buffer, length);
    sample_gap = route != nullptr ? kFirstSampleGap : std::min(2 * sample_gap, kLongestSampleGap);
    if (route != nullptr || base_of(dir) == Base::kUnknown) {
      set_base(dir, route != nullptr ? Base::kHasRoute : Base::kElsewhere);
    }
  }
  if (std::exchange(wants_sample, false) || route != nullptr) calls_until_sample = sample_gap;
  if (route == nullptr || route->length == length) return std::nullopt;
  return Target{route->anchor, route->place(), after(path, route->length)};
}

File* anchor_of(int dir) {
  const Route* route = known_route(dir, ".");
  return route != nullptr ? route->anchor : nullptr;
}

bool is_held_open(uint32_t anchor) {
  return std::ranges::any_of(routes, [&](const Route& route) {
    return route.anchor != nullptr && route.anchor->anchor == anchor && route.length == 0;
  });
}

void note_kernel_call() { was_in_kernel = true; }

void forget_routes_from(int dir) {
  for (Route& route : routes) {
    if (route.dir == dir && route.prefix[0] != '/') drop(route);
  }
  if (dir == AT_FDCWD) is_cwd_known = false;
}

void forget_routes() {
  for (Route& route : routes) drop(route);
  has_routes = false;
  is_cwd_known = false;
}

void stop_finding_routes() { is_stopped = true; }

void drop_inherited_routes() {
  if (has_routes.exchange(false)) routes = {};
  is_cwd_known = false;
  calls_until_sample = sample_gap = kFirstSampleGap;
}

void look_for_routes_eagerly() { is_eager = true; }

}  // namespace bigdir::preload
