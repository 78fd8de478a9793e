#include "client/cli/find_expression.h"

#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>

#include <cmath>

#include "base/text.h"

namespace bigdir::cli {
namespace {

using ops::FileTest;

constexpr size_t kMaxOutputs = 62;  // Each takes a bit of ops::Actions.
constexpr size_t kMaxNesting = 200;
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

// A name, or else a number.
Result<FileTest> owner_test(bool is_user, const std::string& owner) {
  std::optional<uint32_t> id = parse_number<uint32_t>(owner);
  if (is_user) {
    if (const passwd* found = ::getpwnam(owner.c_str())) id = found->pw_uid;
  } else if (const group* found = ::getgrnam(owner.c_str())) {
    id = found->gr_gid;
  }
  if (!id) return Error(EINVAL);
  return is_user ? FileTest{.uid = id} : FileTest{.gid = id};
}

// Compiles by recursive descent. A part's exits are aimed once it is known what follows it.
class ExpressionParser {
 public:
  ExpressionParser(std::span<const std::string> words, Time now, MtimeOf mtime_of)
      : words_(words), now_(now), mtime_of_(mtime_of) {}

  Result<FindExpression> run() {
    if (words_.size() >= ops::Query::kMaxSteps) return Error(EINVAL, "the expression is too long");
    Exits whole = words_.empty() ? Exits() : TRY(alternatives());
    if (!words_.empty()) return Error(EINVAL, "')' has no '('");
    if (result_.outputs.empty() && !result_.query.deletes) {
      aim_at_next_step(whole.when_true);
      TRY(add_output({}));
    }
    return std::move(result_);
  }

 private:
  struct Jump {
    size_t step;
    uint32_t ops::Step::* field;
  };

  // The jumps that leave a part of the expression. One that is never aimed ends the expression.
  struct Exits {
    std::vector<Jump> when_true;
    std::vector<Jump> when_false;
  };

  void aim_at_next_step(std::vector<Jump>& jumps) {
    std::vector<ops::Step>& steps = result_.query.steps;
    for (const Jump& jump : std::exchange(jumps, {})) steps[jump.step].*jump.field = steps.size();
  }

  static void merge(Exits& into, const Exits& more) {
    into.when_true.insert(into.when_true.end(), more.when_true.begin(), more.when_true.end());
    into.when_false.insert(into.when_false.end(), more.when_false.begin(), more.when_false.end());
  }

  Exits add_step(FileTest test, ops::Actions actions = 0) {
    const size_t index = result_.query.steps.size();
    result_.query.steps.push_back({std::move(test), actions});
    return {{{index, &ops::Step::if_true}}, {{index, &ops::Step::if_false}}};
  }

  Result<Exits> add_output(FindOutput output) {
    if (result_.outputs.size() == kMaxOutputs) return Error(EINVAL, "too many actions print");
    result_.outputs.push_back(std::move(output));
    return add_step({}, ops::kSend << (result_.outputs.size() - 1));
  }

  bool next_is(std::initializer_list<std::string_view> choices) const {
    return !words_.empty() && std::ranges::count(choices, words_.front()) > 0;
  }

  bool take(std::initializer_list<std::string_view> choices) {
    if (!next_is(choices)) return false;
    next();
    return true;
  }

  const std::string& next() {
    last_ = &words_.front();
    words_ = words_.subspan(1);
    return *last_;
  }

  Result<std::string> value_of(std::string_view word) {
    if (words_.empty()) return Error(EINVAL, fmt::format("{} needs a value", word));
    return next();
  }

  static Error bad_value(std::string_view word, std::string_view value) {
    return {EINVAL, fmt::format("{} cannot take '{}'; see 'bigdir find --help'", word, value)};
  }

  Result<Exits> alternatives() {
    const bool followed_delete = follows_delete_;
    Exits whole = TRY(conjunction());
    while (take({"-o", "-or"})) {
      follows_delete_ = followed_delete;
      aim_at_next_step(whole.when_false);
      merge(whole, TRY(conjunction()));
    }
    return whole;
  }

  Result<Exits> conjunction() {
    Exits whole = TRY(term());
    while (!words_.empty() && !next_is({"-o", "-or", ")"})) {
      take({"-a", "-and"});
      aim_at_next_step(whole.when_true);
      merge(whole, TRY(term()));
    }
    return whole;
  }

  Result<Exits> term() {
    bool negates = false;
    while (take({"!", "-not"})) negates = !negates;
    if (last_ != nullptr && (words_.empty() || next_is({"-o", "-or", "-a", "-and", ")"}))) {
      return Error(EINVAL, fmt::format("a test must follow '{}'", *last_));
    }
    Exits exits = TRY(take({"("}) ? group() : primary(next()));
    if (negates) std::swap(exits.when_true, exits.when_false);
    return exits;
  }

  Result<Exits> group() {
    if (++nesting_ > kMaxNesting) return Error(EINVAL, "parentheses nest too deeply");
    Exits inner = TRY(alternatives());
    if (!take({")"})) return Error(EINVAL, "'(' has no ')'");
    --nesting_;
    return inner;
  }

  Result<Exits> primary(const std::string& word) {
    if (word == "-print" || word == "-print0") {
      return add_output({.ending = word == "-print" ? '\n' : '\0'});
    }
    if (word == "-printf") return add_output({TRY(FindFormat::parse(TRY(value_of(word))))});
    if (word == "-prune") return add_step({}, ops::kPrune);
    if (word == "-delete") {
      result_.query.deletes = follows_delete_ = true;
      return add_step({}, ops::kDelete);
    }
    if (word == "-maxdepth" || word == "-mindepth") {
      const std::string value = TRY(value_of(word));
      const std::optional<uint32_t> depth = parse_number<uint32_t>(value);
      if (!depth) return bad_value(word, value);
      (word == "-maxdepth" ? result_.query.max_depth : result_.query.min_depth) = *depth;
      return add_step({});
    }
    if (word == "--json") {
      result_.json = true;
      return add_step({});
    }
    FileTest test = TRY(test_named(word));
    // find(1) would delete every file first.
    if (follows_delete_) return Error(EINVAL, fmt::format("{} must come before -delete", word));
    return add_step(std::move(test));
  }

  Result<FileTest> test_named(const std::string& word) {
    if (word == "-true") return FileTest();
    if (word == "-false") return FileTest{.types = 0};
    if (word == "-empty") return FileTest{.must_be_empty = true};
    constexpr std::string_view kTests[] = {"-name",  "-iname", "-path", "-ipath", "-type",
                                           "-size",  "-mtime", "-mmin", "-ctime", "-cmin",
                                           "-newer", "-user",  "-group"};
    if (std::ranges::find(kTests, word) == std::end(kTests)) {
      return Error(EINVAL, fmt::format("'{}' is not a test; see 'bigdir find --help'", word));
    }
    const std::string value = TRY(value_of(word));
    Result<FileTest> test = FileTest{
        .pattern = value, .matches_path = word.ends_with("path"), .ignores_case = word[1] == 'i'};
    if (word == "-type") test = type_test(value);
    if (word == "-size") test = size_test(value);
    if (word.ends_with("time")) test = age_test(value, kDaySeconds, now_);
    if (word.ends_with("min")) test = age_test(value, kMinuteSeconds, now_);
    if (word == "-newer") test = FileTest{.after = TRY(mtime_of_(value))};
    if (word == "-user" || word == "-group") test = owner_test(word == "-user", value);
    if (!test.ok()) return bad_value(word, value);
    test->by_ctime = word[1] == 'c';
    return test;
  }

  std::span<const std::string> words_;
  const Time now_;
  const MtimeOf mtime_of_;
  FindExpression result_;
  const std::string* last_ = nullptr;
  size_t nesting_ = 0;
  bool follows_delete_ = false;
};

}  // namespace

Result<FindExpression> parse_find_expression(std::span<const std::string> words, Time now,
                                             MtimeOf mtime_of) {
  return ExpressionParser(words, now, mtime_of).run();
}

}  // namespace bigdir::cli
