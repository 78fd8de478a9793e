#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

// The syntax of AWS's config and credentials files, which is that of Python's configparser.

namespace bigdir::s3 {

// Keys are in lower case. One that is indented below "s3 =" is called "s3.KEY". Other lines that
// are indented below a key continue its value.
using Settings = std::map<std::string, std::string>;

struct Section {
  std::string heading;  // What stands between the brackets.
  Settings settings;    // With those of [DEFAULT].
};

// In the file's order. An error gives the number of the line but not its text, which may be a
// secret.
Result<std::vector<Section>> parse_ini(std::string_view text);

// Up to a '#' or ';' that follows a space. It is for values that cannot hold such a thing.
std::string without_comment(std::string_view value);

// Splits at spaces, and heeds quotes and backslashes, as a shell does. Nothing is expanded.
Result<std::vector<std::string>> split_words(std::string_view text);

}  // namespace bigdir::s3
