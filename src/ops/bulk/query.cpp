#include "ops/bulk/query.h"

#include <fnmatch.h>

#include "ops/bulk/wire.h"

namespace bigdir::ops {
namespace {

bool has_matching_name(const Query& query, const FileTest& test, const Candidate& file) {
  const int flags = test.ignores_case ? FNM_CASEFOLD : 0;
  if (test.matches_path) {
    return pattern_matches(*test.pattern, join_path(query.top_path, file.path), flags);
  }
  return pattern_matches(
      *test.pattern, file.depth == 0 ? query.top_name : split_last_name(file.path).second, flags);
}

bool is_empty(const Candidate& file) {
  if (file.attr.is_directory()) return file.has_no_entries();
  return S_ISREG(file.attr.mode) && file.attr.size == 0;
}

bool passes(const Query& query, const FileTest& test, const Candidate& file) {
  const Attr& attr = file.attr;
  const Time time = test.by_ctime ? attr.ctime : attr.mtime;
  return (test.types >> raw(attr.type()) & 1) != 0 && attr.size >= test.min_size &&
         attr.size <= test.max_size && (!test.after || time > *test.after) &&
         (!test.until || time <= *test.until) && test.uid.value_or(attr.uid) == attr.uid &&
         test.gid.value_or(attr.gid) == attr.gid &&
         (!test.pattern || has_matching_name(query, test, file)) &&
         (!test.must_be_empty || is_empty(file));
}

void put_test(std::string& out, const FileTest& test) {
  put_numbers(out, test.matches_path, test.ignores_case, test.types, test.min_size, test.max_size,
              test.by_ctime, test.must_be_empty, test.pattern.has_value());
  if (test.pattern) put_text(out, *test.pattern);
  for (const std::optional<Time>& time : {test.after, test.until}) {
    put_numbers(out, time.has_value());
    if (time) put_time(out, *time);
  }
  for (const std::optional<uint32_t>& owner : {test.uid, test.gid}) {
    put_numbers(out, owner.has_value());
    if (owner) put_numbers(out, *owner);
  }
}

FileTest take_test(Decoder& in) {
  FileTest test{.matches_path = in.number() != 0,
                .ignores_case = in.number() != 0,
                .types = in.number<uint32_t>(),
                .min_size = in.number(),
                .max_size = in.number(),
                .by_ctime = in.number() != 0,
                .must_be_empty = in.number() != 0};
  if (in.number() != 0) test.pattern = take_text(in);
  for (std::optional<Time>* time : {&test.after, &test.until}) {
    if (in.number() != 0) *time = take_time(in);
  }
  for (std::optional<uint32_t>* owner : {&test.uid, &test.gid}) {
    if (in.number() != 0) *owner = in.number<uint32_t>();
  }
  return test;
}

}  // namespace

bool Query::needs_attributes() const {
  return wanted > Wanted::kNames ||
         std::ranges::any_of(steps, [](const Step& step) { return step.test.needs_attributes(); });
}

Actions Query::actions_for(const Candidate& file) const {
  if (excluded.match(file.path, file.attr.is_directory())) return kPrune;
  if (file.depth < min_depth) return 0;
  Actions actions = steps.empty() ? kSend | kDelete : 0;
  for (size_t next = 0; next < steps.size();) {
    const Step& step = steps[next];
    const bool passed = passes(*this, step.test, file);
    if (passed) actions |= step.actions;
    next = passed ? step.if_true : step.if_false;
  }
  return deletes ? actions : actions & ~kDelete;
}

void Query::encode(std::string& out) const {
  put_numbers(out, wanted, min_depth, max_depth);
  put_texts(out, excluded.patterns);
  put_text(out, top_name);
  put_text(out, top_path);
  put_numbers(out, deletes, totals_depth, steps.size());
  for (const Step& step : steps) {
    put_test(out, step.test);
    put_numbers(out, step.actions, step.if_true, step.if_false);
  }
}

Query Query::decode(Decoder& in) {
  Query query{.wanted = take_enum(in, Wanted::kHardLinks),
              .min_depth = in.number<uint32_t>(),
              .max_depth = in.number<uint32_t>(),
              .excluded = {take_texts(in)},
              .top_name = std::string(take_text(in)),
              .top_path = std::string(take_text(in)),
              .deletes = in.number() != 0,
              .totals_depth = in.number<uint32_t>()};
  for (uint64_t left = in.number<uint16_t>(); left > 0 && in.ok(); --left) {
    Step step{take_test(in), in.number(), in.number<uint32_t>(), in.number<uint32_t>()};
    if (std::min(step.if_true, step.if_false) <= query.steps.size()) in.fail();
    query.steps.push_back(std::move(step));
  }
  return query;
}

}  // namespace bigdir::ops
