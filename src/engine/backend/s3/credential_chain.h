#pragma once

#include "engine/backend/s3/aws_config.h"
#include "engine/backend/s3/credential_services.h"

namespace bigdir::s3 {

// The credentials of the first source that the settings name, in botocore's order. Unlike botocore,
// it asks an instance's metadata service only if they say so. It may run a credential_process.
Result<Credentials> find_credentials(const AwsConfig& config, CredentialServices services);

}  // namespace bigdir::s3
