#pragma once

#include "engine/backend/s3/credentials.h"
#include "engine/backend/s3/http.h"

namespace bigdir::s3 {

// How wrong a signature's time may be. It is less than any service tolerates.
inline constexpr int64_t kHarmlessSkewSeconds = 60;

// As the header Content-MD5 has it. Empty where the system's policy forbids MD5.
std::string content_md5(std::string_view bytes);
// In lower-case hexadecimal.
std::string sha256(std::string_view bytes);

// Adds the headers of AWS Signature Version 4, which then covers all the others. Google refuses its
// own headers beside AWS's, so a request that has one is signed under Google's names. `body_hash`
// is the sha256 of the body, so the service also checks what it received. The query must be sorted.
void sign(HttpRequest& request, const std::string& body_hash, const Credentials& keys,
          const std::string& region, Time now, std::string_view service = "s3");

}  // namespace bigdir::s3
