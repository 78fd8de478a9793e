#include "server/control/remote_place.h"

#include <fcntl.h>

#include "base/interrupt.h"
#include "ops/bulk/batch.h"
#include "ops/bulk/wire.h"
#include "server/control/client.h"

namespace bigdir::ops {
namespace {

// An interruptible `receive`. The server learns of an interrupt when the socket closes.
Result<bool> await_data(const ControlClient& server, std::string& data) {
  while (!server.socket().ready(kInterruptPollGap)) TRY(check_interrupt());
  return server.socket().receive(data);
}

// For a batch that holds only problems.
class NoMembers final : public MemberSink {
  Status add(const Member& /*member*/) override { return malformed_message(); }
};

class RemoteImport final : public Import {
 public:
  RemoteImport(ControlClient server, Problems& problems)
      : server_(std::move(server)), problems_(problems) {}

  Status take(std::string_view batch) override {
    return batch.empty() ? Status() : exchange(ImportStep::kTake, batch);
  }

  Result<std::vector<bool>> find_unchanged(std::string_view batch) override {
    TRY(exchange(ImportStep::kFindUnchanged, batch));
    return std::vector<bool>(unchanged_.begin(), unchanged_.end());
  }

  // After an interrupted wait, it is unknown what the server has stored.
  Status finish(Stream stream) override {
    if (ended_) return last_.is(Error::kInterrupted) ? last_ : Status();
    const bool is_whole = stream == Stream::kWhole;
    return exchange(is_whole ? ImportStep::kFinishWhole : ImportStep::kFinishPartial, "");
  }

  Tally tally() const override { return tally_; }

  Status receive_answer() {
    ended_ = true;
    if (!TRY(await_data(server_, data_))) return malformed_message();
    Decoder in(data_);
    tally_ = {in.number(), in.number()};
    const bool continues = in.number() != 0;
    unchanged_ = take_text(in);
    NoMembers none;
    TRY(replay(in.rest(), none, problems_));
    ended_ = !continues;
    if (continues) return {};
    return TRY(await_data(server_, data_)) ? malformed_message() : Status();
  }

 private:
  Status exchange(ImportStep step, std::string_view batch) {
    if (ended_) return last_;
    data_.clear();
    put_numbers(data_, step);
    TRY(server_.socket().send(data_.append(batch)));
    return last_ = receive_answer();
  }

  const ControlClient server_;
  Problems& problems_;
  std::string data_;
  Tally tally_;
  std::string unchanged_;
  bool ended_ = false;
  Status last_;
};

class RemotePlace final : public Place {
 public:
  RemotePlace(MountEntry mount, std::string anchor, std::string path)
      : mount_(std::move(mount)), anchor_(std::move(anchor)), path_(std::move(path)) {}

  Status walk(const Query& query, MemberSink& sink, Problems& problems) override {
    std::string data;
    query.encode(data);
    const ControlClient server = TRY(request(PlaceOperation::kWalk, data));
    while (true) {
      do {
        TRY(sink.poll());
        TRY(check_interrupt());
      } while (!server.socket().ready(kInterruptPollGap));
      if (!TRY(server.socket().receive(data))) return {};
      TRY(replay(data, sink, problems));
    }
  }

  Result<std::unique_ptr<Import>> begin_import(const ImportRules& rules,
                                               Problems& problems) override {
    std::string data;
    put_numbers(data, rules.umask, rules.updates, rules.deletes);
    put_texts(data, rules.excluded.patterns);
    auto import =
        std::make_unique<RemoteImport>(TRY(request(PlaceOperation::kImport, data)), problems);
    TRY(import->receive_answer());
    return import;
  }

  Result<Freed> remove(Reach reach, CheckCancelled check_cancelled,
                       Problems& /*problems*/) override {
    std::string data;
    put_numbers(data, reach);
    const ControlClient server = TRY(request(PlaceOperation::kRemove, data));
    Status wanted;
    while (wanted.ok() && !server.socket().ready(kInterruptPollGap)) wanted = check_cancelled();
    // It may be too late, so the server's answer is what counts.
    if (!wanted.ok()) TRY(server.socket().send(""));
    const Result<bool> answered = await_data(server, data);
    if (answered.is(Error::kCancelled, Error::kInterrupted)) TRY(wanted);
    if (!TRY(answered)) return malformed_message();
    Decoder in(data);
    return take_enum(in, Freed::kLater);
  }

  Status set_quota(const QuotaChange& change) override {
    std::string data;
    for (const auto& limit : {change.bytes, change.inodes}) {
      put_numbers(data, limit.has_value(), limit.value_or(0));
    }
    const ControlClient server = TRY(request(PlaceOperation::kSetQuota, data));
    return TRY(await_data(server, data)) ? malformed_message() : Status();
  }

  Result<std::vector<QuotaReport>> list_quotas() override {
    const ControlClient server = TRY(request(PlaceOperation::kListQuotas, ""));
    std::vector<QuotaReport> reports;
    for (std::string data; TRY(await_data(server, data));) {
      Decoder in(data);
      reports.push_back(
          {std::string(take_text(in)), {in.number(), in.number()}, in.number(), in.number()});
      if (!in.done()) return malformed_message();
    }
    return reports;
  }

 private:
  Result<ControlClient> request(PlaceOperation operation, std::string_view details) const {
    const UniqueFd anchor(::open(anchor_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!anchor.valid()) return Error(errno);
    std::string data;
    put_numbers(data, operation);
    put_text(data, path_);
    data += details;
    ControlClient server = TRY(ControlClient::connect(mount_));
    TRY(server.start({kPlaceCommand}, anchor.get()));
    TRY(server.socket().send(data));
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
