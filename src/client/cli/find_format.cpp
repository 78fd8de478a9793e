#include "client/cli/find_format.h"

#include <fmt/core.h>

#include <ctime>

#include "base/text.h"

namespace bigdir::cli {
namespace {

constexpr std::string_view kNameLetters = "pPfhHdy";
constexpr std::string_view kAttributeLetters = "skbmMugUGinactACT";
constexpr std::string_view kTimeLetters = "ACT";
constexpr std::string_view kTimeFields = "@+aAbBdDFhHIjklmMprsSTUwWyYzZ";
constexpr size_t kMaxFieldWidth = 65536;

bool is_one_of(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

// Takes from `text` up to `most` characters, as long as they are among `allowed`.
std::string_view take_run(std::string_view& text, std::string_view allowed,
                          size_t most = SIZE_MAX) {
  const std::string_view run = text.substr(0, std::min(text.find_first_not_of(allowed), most));
  text.remove_prefix(run.size());
  return run;
}

// What follows a backslash.
Result<char> take_escape(std::string_view& text) {
  constexpr std::string_view kEscapes = "abfnrtv\\";
  if (const std::string_view letter = take_run(text, kEscapes, 1); !letter.empty()) {
    return "\a\b\f\n\r\t\v\\"[kEscapes.find(letter)];
  }
  const std::string_view digits = take_run(text, "01234567", 3);
  if (digits.empty()) return Error(EINVAL, fmt::format("-printf has no \\{}", text.substr(0, 1)));
  int code = 0;
  for (const char digit : digits) code = code * 8 + (digit - '0');
  return static_cast<char>(code);
}

std::string local_time(Time time, const std::string& format) {
  const time_t seconds = time.seconds;
  tm parts{};
  if (::localtime_r(&seconds, &parts) == nullptr) return std::to_string(seconds);
  std::array<char, 128> text;
  return {text.data(), std::strftime(text.data(), text.size(), format.c_str(), &parts)};
}

// Without a field, as ctime(3).
std::string time_text(Time time, char field) {
  const std::string fraction = fmt::format(".{:09}0", time.nanoseconds);
  if (field == 0) return local_time(time, "%a %b %e %T" + fraction + " %Y");
  if (field == '@') return std::to_string(time.seconds) + fraction;
  if (field == '+') return local_time(time, "%F+%T") + fraction;
  return local_time(time, {'%', field}) + (field == 'S' || field == 'T' ? fraction : "");
}

std::string part_of_path(char letter, std::string_view place, std::string_view below) {
  if (letter == 'H') return std::string(place);
  if (letter == 'P') return std::string(below);
  std::string path = join_path(place, below);
  if (letter == 'p') return path;
  const size_t slash = path.rfind('/', path.find_last_not_of('/'));
  if (letter == 'f') return slash == std::string::npos ? path : path.substr(slash + 1);
  return slash == std::string::npos ? "." : path.substr(0, slash);
}

std::string value_of(char letter, char time_field, std::string_view place,
                     const ops::Member& member, OwnerNames& owners) {
  const Attr& attr = member.attr;
  // clang-format off
  switch (letter) {
    case 'd': return std::to_string(member.depth);
    case 'y': return S_ISREG(attr.mode) ? "f" : mode_text(attr.mode).substr(0, 1);
    case 'l': return std::string(member.target);
    case 's': return std::to_string(attr.size);
    case 'k': return std::to_string(divide_up(attr.blocks, 2));
    case 'b': return std::to_string(attr.blocks);
    case 'm': return fmt::format("{:o}", attr.mode & ALLPERMS);
    case 'M': return mode_text(attr.mode);
    case 'u': return owners.user(attr.uid);
    case 'g': return owners.group(attr.gid);
    case 'U': return std::to_string(attr.uid);
    case 'G': return std::to_string(attr.gid);
    case 'i': return std::to_string(raw(attr.ino));
    case 'n': return std::to_string(attr.links);
    case 'a': case 'A': return time_text(attr.atime, time_field);
    case 'c': case 'C': return time_text(attr.ctime, time_field);
    case 't': case 'T': return time_text(attr.mtime, time_field);
    default: return part_of_path(letter, place, member.path);
  }
  // clang-format on
}

}  // namespace

Status FindFormat::Piece::take_directive(std::string_view& rest) {
  const std::string_view whole = rest;
  const auto take_size = [&] {
    const std::string_view digits = take_run(rest, "0123456789");
    return digits.empty() ? 0 : parse_number<size_t>(digits).value_or(SIZE_MAX);
  };
  const auto take_letter = [&] {
    const char first = rest.empty() ? '\0' : rest[0];
    rest.remove_prefix(rest.empty() ? 0 : 1);
    return first;
  };
  flags = take_run(rest, "-#0");
  width = take_size();
  if (!take_run(rest, ".", 1).empty()) precision = take_size();
  letter = take_letter();
  if (is_one_of(letter, kTimeLetters)) time_field = take_letter();
  const bool is_known = is_one_of(letter, kTimeLetters)
                            ? is_one_of(time_field, kTimeFields)
                            : is_one_of(letter, kNameLetters) ||
                                  is_one_of(letter, kAttributeLetters) || letter == 'l';
  if (is_known && std::max(width, precision.value_or(0)) <= kMaxFieldWidth) return {};
  return Error(EINVAL,
               fmt::format("-printf has no %{}", whole.substr(0, whole.size() - rest.size())));
}

// Only the depth and the mode count as numbers.
std::string FindFormat::Piece::padded(std::string value) const {
  const auto pad_front = [&](size_t size, char filler) {
    value.insert(0, size - std::min(size, value.size()), filler);
  };
  const bool is_number = letter == 'd' || letter == 'm';
  if (letter == 'm' && is_one_of('#', flags) && value != "0") value.insert(0, 1, '0');
  if (precision && is_number) pad_front(*precision, '0');
  if (precision && !is_number) value.resize(std::min(value.size(), *precision));
  if (is_one_of('-', flags)) value.resize(std::max(value.size(), width), ' ');
  pad_front(width, is_number && !precision && is_one_of('0', flags) ? '0' : ' ');
  return value;
}

Result<FindFormat> FindFormat::parse(std::string_view text) {
  FindFormat format;
  Piece piece;
  while (!text.empty()) {
    const char first = text[0];
    text.remove_prefix(1);
    if (first == '\\') {
      piece.text += TRY(take_escape(text));
    } else if (first != '%' || !take_run(text, "%", 1).empty()) {
      piece.text += first;
    } else {
      TRY(piece.take_directive(text));
      format.pieces_.push_back(std::exchange(piece, {}));
    }
  }
  format.pieces_.push_back(std::move(piece));
  return format;
}

ops::Wanted FindFormat::wanted() const {
  ops::Wanted most = ops::Wanted::kNames;
  for (const Piece& piece : pieces_) {
    if (piece.letter == 'l') return ops::Wanted::kTargets;
    if (is_one_of(piece.letter, kAttributeLetters)) most = ops::Wanted::kAttributes;
  }
  return most;
}

std::string FindFormat::apply(std::string_view place, const ops::Member& member, OwnerNames& owners,
                              bool escapes) const {
  std::string line;
  for (const Piece& piece : pieces_) {
    line += piece.text;
    if (piece.letter == 0) continue;
    const std::string value =
        piece.padded(value_of(piece.letter, piece.time_field, place, member, owners));
    line += escapes ? one_line(value) : value;
  }
  return line;
}

}  // namespace bigdir::cli
