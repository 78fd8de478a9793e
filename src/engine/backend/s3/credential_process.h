#pragma once

#include "engine/backend/s3/aws_config.h"

namespace bigdir::s3 {

// Runs `command`, with no shell, and reads the JSON that it prints. Errors quote neither, since
// they may hold secrets. Only `check_interrupt` ends the wait.
Result<Credentials> run_credential_process(const std::string& command, const std::string& origin);

}  // namespace bigdir::s3
