#include "client/cli/find_expression.h"

#include <fmt/core.h>

#include <cmath>

#include "base/text.h"

namespace bigdir::cli {
namespace {

using ops::FileTest;

constexpr double kMinuteSeconds = 60;
constexpr double kDaySeconds = 24 * 60 * 60;

// Takes the '+' or '-' off a number, and returns it or else '='.
char take_comparison(std::string_view& text) {
  if (!text.starts_with('+') && !text.starts_with('-')) return '=';
  const char sign = text[0];
  text.remove_prefix(1);
  return sign;
}

Result<FileTest> type_test(std::string_view letters) {
  constexpr std::string_view kLetterByType = " pc d b f l s";
  FileTest test{.types = 0};
  for (const std::string_view letter : split(letters, ',')) {
    const size_t type = letter.size() == 1 ? kLetterByType.find(letter) : 0;
    if (type == 0 || type == std::string_view::npos) return Error(EINVAL);
    test.types |= 1U << type;
  }
  if (test.types == 0) return Error(EINVAL);
  return test;
}

// A size is rounded up to the unit before it is compared.
Result<FileTest> size_test(std::string_view text) {
  constexpr std::string_view kUnitLetters = "cwbkMG";
  constexpr uint64_t kUnitBytes[] = {1, 2, 512, kKiB, kMiB, kGiB};
  const char comparison = take_comparison(text);
  uint64_t unit = 512;
  if (const size_t index = kUnitLetters.find(text.empty() ? '0' : text.back());
      index != std::string_view::npos) {
    unit = kUnitBytes[index];
    text.remove_suffix(1);
  }
  const std::optional<uint64_t> count = parse_number<uint64_t>(text);
  if (!count || *count > kMaxFileBytes / unit) return Error(EINVAL);
  const uint64_t least = *count == 0 ? 0 : (*count - 1) * unit + 1;
  if (comparison == '+') return FileTest{.min_size = *count * unit + 1};
  if (comparison == '=') return FileTest{.min_size = least, .max_size = *count * unit};
  return least == 0 ? FileTest{.types = 0} : FileTest{.max_size = least - 1};
}

Time seconds_before(Time now, double seconds) {
  const double exact = now.nanoseconds / 1e9 - seconds;
  const double whole = std::floor(exact);
  return {now.seconds + static_cast<int64_t>(whole),
          std::min(static_cast<uint32_t>((exact - whole) * 1e9), 999'999'999U)};
}

// GNU rounds an age down to whole days, but up to whole minutes.
Result<FileTest> age_test(std::string_view text, double unit_seconds, Time now) {
  const char comparison = take_comparison(text);
  const double count = parse_number<double>(text).value_or(-1);
  if (!(count >= 0 && count < 1e12)) return Error(EINVAL);
  const auto ago = [&](double units) { return seconds_before(now, units * unit_seconds); };
  const double oldest = unit_seconds == kDaySeconds ? count + 1 : count;
  if (comparison == '+') return FileTest{.until = ago(oldest)};
  if (comparison == '-') return FileTest{.after = ago(count)};
  return FileTest{.after = ago(oldest), .until = ago(oldest - 1)};
}

class ExpressionParser {
 public:
  ExpressionParser(std::span<const std::string> words, Time now, MtimeOf mtime_of)
      : words_(words), now_(now), mtime_of_(mtime_of) {}

  Result<FindExpression> run() {
    while (!words_.empty()) {
      const std::string& word = next();
      if (word == "!" || word == "-not") {
        negates_ = !negates_;
      } else if (negates_ || !TRY(take_setting(word))) {
        TRY(take_test(word));
      }
    }
    if (negates_) return Error(EINVAL, "a test must follow '!'");
    return result_;
  }

 private:
  const std::string& next() {
    const std::string& word = words_.front();
    words_ = words_.subspan(1);
    return word;
  }

  Result<std::string> value_of(std::string_view word) {
    if (words_.empty()) return Error(EINVAL, fmt::format("{} needs a value", word));
    return next();
  }

  static Error bad_value(std::string_view word, std::string_view value) {
    return {EINVAL, fmt::format("{} cannot take '{}'; see 'bigdir find --help'", word, value)};
  }

  // Takes an option or an action. False if the word is neither.
  Result<bool> take_setting(const std::string& word) {
    if (word == "-maxdepth" || word == "-mindepth") {
      const std::string value = TRY(value_of(word));
      const std::optional<uint32_t> depth = parse_number<uint32_t>(value);
      if (!depth) return bad_value(word, value);
      (word == "-maxdepth" ? result_.query.max_depth : result_.query.min_depth) = *depth;
    } else if (word == "-print" || word == "-print0") {
      result_.ending = word == "-print" ? '\n' : '\0';
    } else if (word == "-delete") {
      result_.query.deletes = true;
    } else if (word == "--json") {
      result_.json = true;
    } else {
      return word == "-a" || word == "-and";
    }
    return true;
  }

  Status take_test(const std::string& word) {
    constexpr std::string_view kTests[] = {"-name",  "-iname", "-type", "-size",
                                           "-mtime", "-mmin",  "-newer"};
    if (std::ranges::find(kTests, word) == std::end(kTests)) {
      return Error(EINVAL, fmt::format("'{}' is not a test; see 'bigdir find --help'", word));
    }
    // find(1) would act on every file first.
    if (result_.query.deletes || result_.ending) {
      return Error(EINVAL, fmt::format("{} must come before -print and -delete", word));
    }
    const std::string value = TRY(value_of(word));
    Result<FileTest> test = FileTest{.name_pattern = value, .ignores_case = word == "-iname"};
    if (word == "-type") test = type_test(value);
    if (word == "-size") test = size_test(value);
    if (word == "-mtime") test = age_test(value, kDaySeconds, now_);
    if (word == "-mmin") test = age_test(value, kMinuteSeconds, now_);
    if (word == "-newer") test = FileTest{.after = TRY(mtime_of_(value))};
    if (!test.ok()) return bad_value(word, value);
    test->negated = std::exchange(negates_, false);
    result_.query.tests.push_back(test.take());
    return {};
  }

  std::span<const std::string> words_;
  const Time now_;
  const MtimeOf mtime_of_;
  FindExpression result_;
  bool negates_ = false;
};

}  // namespace

Result<FindExpression> parse_find_expression(std::span<const std::string> words, Time now,
                                             MtimeOf mtime_of) {
  return ExpressionParser(words, now, mtime_of).run();
}

}  // namespace bigdir::cli
