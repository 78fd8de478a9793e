#pragma once

#include <string>

namespace bigdir::s3 {

// The file in which this distribution keeps the certificates that it trusts. Empty if libcurl's own
// default is there, or if there is none. A libcurl that came with the program has the default of
// the system on which it was built.
std::string find_system_certificates();

}  // namespace bigdir::s3
