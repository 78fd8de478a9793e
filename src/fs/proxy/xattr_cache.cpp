#include "fs/proxy/xattr_cache.h"

#include <algorithm>

namespace bigdir::proxy {
namespace {

constexpr size_t kMaxAnswersKept = 16;
constexpr size_t kMaxValueBytesKept = 4096;
constexpr size_t kMaxSupportsKept = 1024;

}  // namespace

std::optional<Result<std::string>> Xattrs::find(std::string_view name, Duration now) const {
  const auto answer = std::ranges::find(answers_, name, &Answer::name);
  if (answer == answers_.end() || now >= answer->expires) return std::nullopt;
  return answer->value ? Result<std::string>(*answer->value) : Error(ENODATA);
}

bool Xattrs::has_any(Duration now) const {
  return std::ranges::any_of(answers_, [&](const Answer& answer) { return now < answer.expires; });
}

void Xattrs::put(std::string_view name, const Result<std::string>& answer, Duration expires) {
  std::erase_if(answers_, [&](const Answer& old) { return old.name == name; });
  if (answer.ok() ? answer->size() > kMaxValueBytesKept : answer.code() != ENODATA) return;
  if (answers_.size() == kMaxAnswersKept) answers_.erase(answers_.begin());
  answers_.push_back(
      {std::string(name), answer.ok() ? std::optional(*answer) : std::nullopt, expires});
}

void Xattrs::keep_only_negatives() {
  std::erase_if(answers_, [](const Answer& answer) { return answer.value.has_value(); });
}

uint64_t Xattrs::bytes() const {
  uint64_t total = sizeof *this + answers_.capacity() * sizeof(Answer);
  for (const Answer& answer : answers_) {
    total += answer.name.size() + (answer.value ? answer.value->size() : 0);
  }
  return total;
}

bool XattrSupport::lacks(const FileId& file, Use use, std::string_view name, Duration now) const {
  const auto known = lacking_until_.find({file.filesystem, file.type, use, std::string(name)});
  return known != lacking_until_.end() && now < known->second;
}

void XattrSupport::record(const FileId& file, Use use, std::string_view name, int code,
                          Duration expires) {
  if (code != 0 && code != ENODATA && code != EOPNOTSUPP) return;
  const std::tuple key{file.filesystem, file.type, use, std::string(name)};
  if (lacking_until_.size() == kMaxSupportsKept && !lacking_until_.contains(key)) return;
  Duration& until = lacking_until_.try_emplace(key, expires).first->second;
  until = code == EOPNOTSUPP && until != Duration::zero() ? expires : Duration::zero();
}

void XattrSupport::invalidate() {
  absl::erase_if(lacking_until_,
                 [](const auto& known) { return known.second != Duration::zero(); });
}

}  // namespace bigdir::proxy
