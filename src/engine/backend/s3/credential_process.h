#pragma once

#include "engine/backend/s3/aws_config.h"

namespace bigdir::s3 {

// Runs `command`, with no shell, and reads the JSON that it prints. Errors repeat neither of the
// two. It waits until `check_interrupt` says otherwise.
Result<Credentials> run_credential_process(const std::string& command, const std::string& origin);

}  // namespace bigdir::s3
