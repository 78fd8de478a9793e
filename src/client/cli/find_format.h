#pragma once

#include <string>
#include <vector>

#include "client/cli/names.h"
#include "ops/bulk/query.h"

namespace bigdir::cli {

// The FORMAT of find's -printf, with GNU's meanings.
class FindFormat {
 public:
  static Result<FindFormat> parse(std::string_view text);

  ops::Wanted wanted() const;
  // `escapes` makes names safe for a terminal.
  std::string apply(std::string_view place, const ops::Member& member, OwnerNames& owners,
                    bool escapes) const;

 private:
  // Plain text, and the directive after it if there is a letter.
  struct Piece {
    std::string text;
    char letter = 0;
    char time_field = 0;  // For %A, %C and %T.
    std::string flags;
    size_t width = 0;
    std::optional<size_t> precision;

    Status take_directive(std::string_view& rest);
    std::string padded(std::string value) const;
  };

  std::vector<Piece> pieces_;
};

}  // namespace bigdir::cli
