// The client's side of remote.h.

#include <fcntl.h>

#include "base/interrupt.h"
#include "ops/bulk/batch.h"
#include "ops/bulk/wire.h"
#include "server/control/frames.h"
#include "server/control/remote.h"

namespace bigdir::ops {
namespace {

Error ended_early() { return {EPROTO, "the server's answer makes no sense"}; }

// As receive_frame. If this thread is interrupted first, the server hears of it by the hang-up.
Result<bool> await_frame(const ControlClient& server, std::string& frame) {
  while (!server.socket().ready(kInterruptPollGap)) TRY(check_interrupt());
  return receive_frame(server.socket(), frame, SIZE_MAX);
}

// For a batch that holds only problems.
class NoMembers final : public MemberSink {
  Status add(const Member& /*member*/) override { return ended_early(); }
};

class RemoteImport final : public Import {
 public:
  RemoteImport(ControlClient server, Problems& problems)
      : server_(std::move(server)), problems_(problems) {}

  Status take(std::string_view batch) override {
    return batch.empty() ? Status() : exchange(batch);
  }

  // After a wait that was given up, nothing says what the server has kept.
  Status finish() override { return ended_ ? abandoned_ : exchange(""); }

  Tally tally() const override { return tally_; }

  Status receive_answer() {
    ended_ = true;
    const Result<bool> answered = await_frame(server_, frame_);
    if (answered.is(Error::kInterrupted)) abandoned_ = answered.error();
    if (!TRY(answered)) return ended_early();
    Decoder in(frame_);
    tally_ = {in.number(), in.number()};
    const bool goes_on = in.number() != 0;
    NoMembers none;
    TRY(replay(in.rest(), none, problems_));
    ended_ = !goes_on;
    if (goes_on) return {};
    return TRY(await_frame(server_, frame_)) ? ended_early() : Status();
  }

 private:
  Status exchange(std::string_view frame) {
    TRY(send_frame(server_.socket(), frame));
    return receive_answer();
  }

  const ControlClient server_;
  Problems& problems_;
  std::string frame_;
  Tally tally_;
  bool ended_ = false;
  Status abandoned_;
};

class RemotePlace final : public Place {
 public:
  RemotePlace(MountEntry mount, std::string anchor, std::string path)
      : mount_(std::move(mount)), anchor_(std::move(anchor)), path_(std::move(path)) {}

  Status walk(const Query& query, MemberSink& sink, Problems& problems) override {
    std::string frame;
    query.encode(frame);
    const ControlClient server = TRY(request(Operation::kWalk, frame));
    while (true) {
      do {
        TRY(sink.pulse());
        TRY(check_interrupt());
      } while (!server.socket().ready(kInterruptPollGap));
      if (!TRY(receive_frame(server.socket(), frame, SIZE_MAX))) return {};
      TRY(replay(frame, sink, problems));
    }
  }

  Result<std::unique_ptr<Import>> begin_import(uint32_t umask, Problems& problems) override {
    std::string frame;
    put_numbers(frame, umask);
    auto import = std::make_unique<RemoteImport>(TRY(request(Operation::kImport, frame)), problems);
    TRY(import->receive_answer());
    return import;
  }

  Result<Freed> remove(Reach reach, CheckWanted check_wanted) override {
    std::string frame;
    put_numbers(frame, reach);
    const ControlClient server = TRY(request(Operation::kRemove, frame));
    Status wanted;
    while (wanted.ok() && !server.socket().ready(kInterruptPollGap)) wanted = check_wanted();
    // It may be too late, so the server's answer is what counts.
    if (!wanted.ok()) TRY(send_frame(server.socket(), ""));
    const Result<bool> answered = await_frame(server, frame);
    if (answered.is(Error::kCancelled, Error::kInterrupted)) TRY(wanted);
    if (!TRY(answered)) return ended_early();
    Decoder in(frame);
    return take_enum(in, Freed::kLater);
  }

 private:
  Result<ControlClient> request(Operation operation, std::string_view details) const {
    const UniqueFd anchor(::open(anchor_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!anchor.valid()) return Error(errno);
    std::string frame;
    put_numbers(frame, operation);
    put_text(frame, path_);
    frame += details;
    ControlClient server = TRY(ControlClient::connect(mount_));
    TRY(server.socket().send({kPlaceCommand}));
    TRY(send_frame(server.socket(), frame, anchor.get()));
    return server;
  }

  const MountEntry mount_;
  const std::string anchor_;
  const std::string path_;
};

}  // namespace

std::unique_ptr<Place> remote_place(MountEntry mount, std::string anchor, std::string path) {
  return std::make_unique<RemotePlace>(std::move(mount), std::move(anchor), std::move(path));
}

}  // namespace bigdir::ops
