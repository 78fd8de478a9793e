#pragma once

#include "engine/backend/s3/client.h"

namespace bigdir::s3 {

struct ConditionSupport {
  // Some stores, such as older releases of MinIO, let If-Match pass where there is no object.
  bool notices_absence = true;
};

// Tries the store's conditional writes on objects of its own, where it does no harm if they are
// ignored, and leaves the client using a form that works. ENOTSUP if none keeps two writers apart.
Result<ConditionSupport> probe_conditions(Client& client, Environment& environment);

}  // namespace bigdir::s3
