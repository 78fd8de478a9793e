#include "base/size.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <charconv>
#include <limits>
#include <optional>

namespace bigdir {
namespace {

constexpr std::string_view kUnitLetters = "KMGTPE";

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

std::optional<uint64_t> bytes_in_unit(std::string_view name) {
  std::string upper(name);
  absl::AsciiStrToUpper(&upper);
  if (upper.empty() || upper == "B") return 1;
  const size_t power = kUnitLetters.find(upper[0]);
  const std::string_view rest = std::string_view(upper).substr(1);
  if (power == std::string_view::npos) return std::nullopt;
  if (!rest.empty() && rest != "B" && rest != "I" && rest != "IB") return std::nullopt;
  return uint64_t{1} << (10 * (power + 1));
}

// 0.DIGITS of `unit`, rounded down. Exact, and cannot overflow: ten times a unit fits.
uint64_t fraction_of(uint64_t unit, std::string_view digits) {
  uint64_t bytes = 0;
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
    bytes = (bytes + unit * (*digit - '0')) / 10;
  }
  return bytes;
}

}  // namespace

Result<uint64_t> parse_size(std::string_view text) {
  std::string_view rest = text;
  const std::string_view whole = take_digits(rest);
  std::string_view fraction;
  if (rest.starts_with('.')) {
    rest.remove_prefix(1);
    fraction = take_digits(rest);
  }
  if (rest.starts_with(' ')) rest.remove_prefix(1);
  const std::optional<uint64_t> unit = bytes_in_unit(rest);
  if (!unit || (whole.empty() && fraction.empty()) || (*unit == 1 && !fraction.empty())) {
    return Error(EINVAL, fmt::format("'{}' is not a size such as 512M or 1.5G", text));
  }

  uint64_t count = 0;
  const std::errc error = std::from_chars(whole.begin(), whole.end(), count).ec;
  if (error == std::errc::result_out_of_range ||
      count > std::numeric_limits<int64_t>::max() / *unit) {
    return Error(ERANGE, fmt::format("'{}' is too large: a size must be below 8 EiB", text));
  }
  return count * *unit + fraction_of(*unit, fraction);
}

std::string format_size(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double count = static_cast<double>(bytes) / 1024;
  size_t power = 0;
  for (; count >= 1023.95; ++power) count /= 1024;
  std::string number = fmt::format("{:.1f}", count);
  if (number.ends_with(".0")) number.resize(number.size() - 2);
  return fmt::format("{} {}iB", number, kUnitLetters[power]);
}

}  // namespace bigdir
