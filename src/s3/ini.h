#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/result.h"

namespace bigdir::s3 {

// Keys are in lower case. One that is indented below "s3 =" is called "s3.KEY".
using Section = std::map<std::string, std::string>;
// By what stands between the brackets, with single spaces and no quotes.
using Sections = std::map<std::string, Section>;

// Reads the dialect of AWS's config and credentials files. An error gives the number of the line
// but not its text, which may be a secret.
Result<Sections> parse_ini(std::string_view text);

}  // namespace bigdir::s3
