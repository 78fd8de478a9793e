#pragma once

namespace bigdir {

// While one exists, `fork` in another thread waits. Put one around a call to a library that takes
// process-wide locks, as OpenSSL and libcurl do, or a child could inherit them locked for ever.
// What it covers must not wait for the network or for another thread. Scopes must not nest.
class NoForkScope {
 public:
  NoForkScope();
  ~NoForkScope();
  NoForkScope(const NoForkScope&) = delete;
  NoForkScope& operator=(const NoForkScope&) = delete;
};

}  // namespace bigdir
