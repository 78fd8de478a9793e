#pragma once

#include <string>
#include <string_view>

// Many sources ignore case or Unicode form, each by its own rules, and none says so. So the cache
// never decides that two spellings are one name. It detects when they may be, and asks the source.

namespace bigdir::proxy {

// Equal for any two names that some source treats as the same: it ignores case, Unicode's normal
// forms, accents and invisible characters, and the dots and spaces at the end.
std::string folded(std::string_view name);
std::string folded_path(std::string_view path);

// As in LONGFI~1.TXT, which on FAT and SMB may be an alias of any long name.
bool may_be_short_name(std::string_view name);
// FAT and SMB store such a name without its last characters.
bool may_be_stripped(std::string_view name);

}  // namespace bigdir::proxy
