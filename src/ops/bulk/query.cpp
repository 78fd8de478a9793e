#include "ops/bulk/query.h"

#include <fnmatch.h>

#include "ops/bulk/thread_locale.h"
#include "ops/bulk/wire.h"

namespace bigdir::ops {
namespace {

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
}

bool name_matches(const std::string& pattern, std::string_view name, bool ignores_case) {
  std::array<char, kMaxNameBytes + 1> terminated;
  terminated[name.copy(terminated.data(), kMaxNameBytes)] = '\0';
  // Matching bytes is several times as fast.
  const ThreadLocale locale(is_ascii(name) && is_ascii(pattern) ? Charset::kBytes : Charset::kUtf8);
  return ::fnmatch(pattern.c_str(), terminated.data(), ignores_case ? FNM_CASEFOLD : 0) == 0;
}

void put_bound(std::string& out, const std::optional<Time>& time) {
  put_numbers(out, time.has_value());
  if (time) put_time(out, *time);
}

std::optional<Time> take_bound(Decoder& in) {
  return in.number() != 0 ? std::optional(take_time(in)) : std::nullopt;
}

}  // namespace

bool FileTest::passes(std::string_view name, const Attr& attr) const {
  const bool within = (types >> raw(attr.type()) & 1) != 0 && attr.size >= min_size &&
                      attr.size <= max_size && (!after || attr.mtime > *after) &&
                      (!until || attr.mtime <= *until) &&
                      (!name_pattern || name_matches(*name_pattern, name, ignores_case));
  return within != negated;
}

void Query::encode(std::string& out) const {
  put_numbers(out, wanted, min_depth, max_depth);
  put_text(out, top_name);
  put_numbers(out, deletes, tests.size());
  for (const FileTest& test : tests) {
    put_numbers(out, test.ignores_case, test.types, test.min_size, test.max_size);
    put_bound(out, test.after);
    put_bound(out, test.until);
    put_numbers(out, test.negated, test.name_pattern.has_value());
    if (test.name_pattern) put_text(out, *test.name_pattern);
  }
}

Query Query::decode(Decoder& in) {
  Query query{.wanted = take_enum(in, Wanted::kHardLinks),
              .min_depth = in.number<uint32_t>(),
              .max_depth = in.number<uint32_t>(),
              .top_name = std::string(take_text(in)),
              .deletes = in.number() != 0};
  for (uint64_t left = in.number<uint16_t>(); left > 0 && in.ok(); --left) {
    FileTest test{.ignores_case = in.number() != 0,
                  .types = in.number<uint32_t>(),
                  .min_size = in.number(),
                  .max_size = in.number(),
                  .after = take_bound(in),
                  .until = take_bound(in),
                  .negated = in.number() != 0};
    if (in.number() != 0) test.name_pattern = take_text(in);
    query.tests.push_back(std::move(test));
  }
  return query;
}

}  // namespace bigdir::ops
