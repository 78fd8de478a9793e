#include "fs/volume/clone/clerk.h"

#include <fmt/core.h>

#include "base/log.h"
#include "engine/clone.h"

namespace bigdir::cloning {
namespace {

using namespace std::chrono_literals;

// So that a passing writer gets back to its own work.
constexpr size_t kMaxLetters = 64;

}  // namespace

Result<Inbox*> Clerk::inbox() {
  if (inbox_ == nullptr) inbox_ = TRY(site_.open_inbox(location_));
  return inbox_.get();
}

Status Clerk::change_pins(std::span<const Request> requests) {
  std::vector<Pin> pins;
  std::vector<uint64_t> ids;
  for (const Request& request : requests) {
    pins.push_back({.id = request.pin, .location = request.clone});
    ids.push_back(request.pin);
  }
  if (requests.front().kind == Request::Kind::kRelease) return parent_.writer().remove_pins(ids);
  return parent_.writer().add_pins(pins, requests.front().snapshot);
}

Result<Reply> Clerk::reply_after_change(const Request& request) {
  if (request.kind == Request::Kind::kRelease) return Reply();
  return Reply{encode_superblock(TRY(parent_.writer().pinned_state(request.pin))->superblock)};
}

Result<Reply> Clerk::merge(const Request& request) {
  const std::optional<PinnedState> pinned = TRY(parent_.writer().pinned_state(request.pin));
  if (!pinned) return Error(EINVAL, "the clone has been released");
  if (pinned->pin.merged_state == request.state)
    return Reply{.report = {.is_applied = true, .was_applied_before = true}};
  std::string cause = "no place is named";
  for (const std::string& place : places_of(request.clone, location_)) {
    const auto clone = site_.open(place, OpenMode::kSnapshot, parent_.backend().cipher());
    const Result<Superblock> found = clone.ok() ? superblock_of(**clone) : clone.error();
    // One that is out of reach must not hold up the requests after it.
    if (found.is(Error::kInterrupted, Error::kCancelled)) return found.error();
    if (found.ok() && found->parent.pin == request.pin &&
        found->parent.uuid == pinned->superblock.parent.uuid &&
        state_digest(*found) == request.state) {
      return Reply{.report = TRY(merge_into(parent_, *pinned, **clone, *found, request.prefer))};
    }
    cause = found.ok() ? place + ": it is another, or has changed" : found.error().message();
  }
  return Error(ENOLINK, "the volume's writer cannot read the clone: " + cause);
}

Result<Reply> Clerk::serve(const Request& request) {
  if (request.kind == Request::Kind::kMerge) return merge(request);
  TRY(change_pins({&request, 1}));
  return reply_after_change(request);
}

Result<std::vector<Clerk::Letter>> Clerk::read_letters(const std::vector<std::string>& names) {
  std::vector<Letter> letters;
  const absl::flat_hash_set<std::string> present(names.begin(), names.end());
  for (const std::string& name : names) {
    if (!name.ends_with(kRequestSuffix) || letters.size() == kMaxLetters) continue;
    const std::string stem = name.substr(0, name.size() - kRequestSuffix.size());
    if (present.contains(stem + std::string(kReplySuffix))) continue;
    const std::optional<std::string> message = TRY(inbox_->get(name));
    if (!message) continue;
    const Result<Request> request = decode_request(*message, {parent_.backend().cipher(), name});
    if (request.ok()) letters.push_back({stem, *request});
    if (!request.ok()) TRY(answer({stem}, request.error()));
  }
  return letters;
}

Result<bool> Clerk::answer(const Letter& letter, const Result<Reply>& reply) {
  if (!reply.ok() && is_transient(reply.error())) return reply.error();
  if (reply.code() == ENOLINK && stay_ == Stay::kPassing) return false;
  const std::string name = letter.stem + std::string(kReplySuffix);
  TRY(inbox_->put(name, encode(reply, {parent_.backend().cipher(), name})));
  return true;
}

Result<size_t> Clerk::serve_inbox() {
  const std::vector<std::string> names = TRY(TRY(inbox())->list());
  std::map<std::pair<Request::Kind, std::string>, std::vector<Letter>> groups;
  for (Letter& letter : TRY(read_letters(names)))
    groups[{letter.request.kind, letter.request.snapshot}].push_back(std::move(letter));
  size_t answered = 0;
  for (const auto& [group, letters] : groups) {
    const bool merges = group.first == Request::Kind::kMerge;
    std::vector<Request> requests;
    for (const Letter& letter : letters) requests.push_back(letter.request);
    const Status changed = merges ? Status() : change_pins(requests);
    for (const Letter& letter : letters) {
      const Result<Reply> reply = merges         ? merge(letter.request)
                                  : changed.ok() ? reply_after_change(letter.request)
                                                 : changed.error();
      answered += TRY(answer(letter, reply)) ? 1 : 0;
    }
  }
  return answered;
}

Result<size_t> Clerk::answer_bell() {
  if (!TRY(TRY(inbox())->get(kBell))) return 0;
  // A request comes before its bell, so the listing has all that rang so far.
  TRY(inbox_->remove(kBell));
  size_t answered = 0;
  for (size_t last = kMaxLetters; last == kMaxLetters; answered += last) last = TRY(serve_inbox());
  return answered;
}

void Clerk::start() {
  // A bucket's is opened at the first look, which a brief writer never takes.
  if (parent_.backend().traits().appends && inbox().ok()) watched_ = inbox_.get();
  worker_.start("bigdir-inbox", [this] { return watch(); });
}

void Clerk::cancel_waiting() {
  if (watched_ != nullptr) watched_->cancel_waiting();
}

NextRun Clerk::watch() {
  // Each look into a bucket is paid for.
  const Duration gap = parent_.backend().traits().appends ? 250ms : 1s;
  if (!std::exchange(has_waited_, true)) return gap;
  if (watched_ != nullptr) watched_->wait_for_change();
  const Result<size_t> answered = answer_bell();
  // A writer that has failed, or been replaced, leaves them to the next.
  if (answered.is(Error::kFatal, Error::kCancelled, Error::kInterrupted)) return std::nullopt;
  const bool is_news = std::exchange(is_failing_, !answered.ok()) == answered.ok();
  if (!answered.ok() && is_news && !is_transient(answered.error())) {
    log_line(fmt::format("{}: cannot serve clones: {}", parent_.backend().name(),
                         answered.error().message()));
  }
  const Duration now = parent_.environment.uptime();
  if (answered.ok() && *answered > 0) last_served_ = now;
  // One request is often followed by another.
  return last_served_ && now - *last_served_ < 8 * gap ? gap / 10 : gap;
}

}  // namespace bigdir::cloning
