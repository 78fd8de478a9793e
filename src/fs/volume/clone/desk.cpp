#include "fs/volume/clone/desk.h"

#include "base/log.h"
#include "fs/posix/posix.h"

namespace bigdir::cloning {
namespace {

using namespace std::chrono_literals;

// In case a writer took the bell and died, or somebody emptied the inbox.
constexpr Duration kRepeatGap = 10s;
// The requests that follow the first ones are served too, but not for ever.
constexpr int kMaxRounds = 3;

}  // namespace

Status Desk::visit(Site& site, const std::string& location, absl::FunctionRef<Status(Desk&)> use) {
  Desk desk(site, location);
  desk.reader_ = TRY(site.open(location, OpenMode::kSnapshot, nullptr));
  desk.inbox_ = TRY(site.open_inbox(location));
  Status used = use(desk);
  if (desk.clerk_) desk.leave();
  return used;
}

// What was asked here is durable, whatever fails now.
void Desk::leave() {
  Result<size_t> answered = inbox_->remove(kBell).ok() ? 1 : 0;
  for (int round = 0; round < kMaxRounds && answered.ok() && *answered > 0; ++round)
    answered = clerk_->serve_inbox();
  clerk_.reset();
  if (const Status closed = fs_->close(); !closed.ok()) log_line(closed.error().message());
}

Result<bool> Desk::try_to_write() {
  Result<std::unique_ptr<Backend>> locked = site_.try_lock(location_, reader_->cipher());
  if (locked.code() == EBUSY) return false;
  Environment& environment = site_.environment();
  const VolumeOptions options = TRY(site_.options_for(location_));
  auto backend = TRY(add_ancestors(site_, TRY(std::move(locked)), location_));
  std::unique_ptr<Volume> store = TRY(open_volume(std::move(backend), options, environment));
  Volume& opened = *store;
  fs_ = TRY(open_posix(std::move(store), {}, environment));
  clerk_.emplace(site_, location_, OpenParent{*fs_, opened, options, environment},
                 Clerk::Stay::kPassing);
  return true;
}

Result<Reply> Desk::ask(const Request& request) {
  if (clerk_ || TRY(try_to_write())) return reader_->named(clerk_->serve(request));
  Environment& environment = site_.environment();
  const std::string stem = new_stem(request, environment.random());
  Result<Reply> reply = await_reply(request, stem);

  const UninterruptibleScope after_an_interrupt;
  // In this order, or it would be served again.
  if (inbox_->remove(stem + std::string(kRequestSuffix)).ok())
    (void)inbox_->remove(stem + std::string(kReplySuffix));
  return reader_->named(std::move(reply));
}

Result<Reply> Desk::await_reply(const Request& request, const std::string& stem) {
  Environment& environment = site_.environment();
  const std::string request_name = stem + std::string(kRequestSuffix);
  const std::string reply_name = stem + std::string(kReplySuffix);
  const Duration start = environment.uptime();
  int posts = 0;
  for (;;) {
    const Duration waited = environment.uptime() - start;
    if (waited >= posts * kRepeatGap) {
      if (posts == 1) log_line(reader_->name() + ": waiting for its writer");
      posts = static_cast<int>(waited / kRepeatGap) + 1;
      TRY(inbox_->put(request_name, encode(request, {reader_->cipher(), request_name})));
      TRY(inbox_->put(kBell, "."));
    }
    // Many may be waiting, so they ask less and less often, and not all at once.
    const Duration pause = std::min<Duration>(10ms + waited / 8, 4s);
    TRY(pause_for(environment, pause / 2 + Duration(environment.random() % pause.count())));
    std::optional<std::string> message = TRY(inbox_->get(reply_name));
    if (!message && TRY(try_to_write())) {
      message = TRY(inbox_->get(reply_name));
      if (!message) return clerk_->serve(request);
    }
    if (message) return decode_reply(*message, {reader_->cipher(), reply_name});
  }
}

void Desk::tidy(uint64_t pin) {
  const Result<std::vector<std::string>> names = inbox_->list();
  for (size_t i = 0; names.ok() && i < names->size(); ++i) {
    if (is_about((*names)[i], pin)) (void)inbox_->remove((*names)[i]);
  }
}

}  // namespace bigdir::cloning
