// The server's side of remote.h. All that a client sends may be hostile.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/statvfs.h>

#include "ops/bulk/batch.h"
#include "ops/bulk/wire.h"
#include "server/control/frames.h"
#include "server/control/remote.h"

namespace bigdir::ops {
namespace {

constexpr size_t kMaxClientFrameBytes = 4 * kMiB;

Error malformed_request() { return {EPROTO, "the request is malformed"}; }

struct Anchor {
  Ino dir;
  bool read_only;  // The client's mount may be, though the filesystem is not.
};

// Takes the descriptor, since it would keep the mount busy.
Result<Anchor> identify_anchor(UniqueFd descriptor, std::string_view device) {
  // Until it is known to be ours, its filesystem is asked nothing.
  struct statx status{};
  if (::statx(descriptor.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_TYPE,
              &status) != 0 ||
      fmt::format("{}:{}", status.stx_dev_major, status.stx_dev_minor) != device ||
      !S_ISDIR(status.stx_mode)) {
    return Error(EXDEV, "not a directory of this mount");
  }
  struct statvfs mount{};
  if (::fstatvfs(descriptor.get(), &mount) != 0) return Error(errno);
  return Anchor{Ino{status.stx_ino}, (mount.f_flag & ST_RDONLY) != 0};
}

class PlaceCall final : private Problems {
 public:
  PlaceCall(const ControlCall& call, Filesystem& fs, Place& place, bool read_only)
      : call_(call), fs_(fs), place_(place), read_only_(read_only) {}

  Status walk(Decoder& request) {
    const Query query = Query::decode(request);
    if (!request.done()) return malformed_request();
    if (query.deletes && read_only_) return Error(EROFS);
    BatchWriter writer([&](std::string& batch) { return send_frame(call_.socket(), batch); });
    const Status walked = place_.walk(query, writer, writer);
    TRY(writer.flush());
    TRY(walked);
    return query.deletes ? fs_.sync(kRootIno) : Status();
  }

  Status import(Decoder& request) {
    const auto umask = request.number<uint32_t>();
    if (!request.done()) return malformed_request();
    if (read_only_) return Error(EROFS);
    const std::unique_ptr<Import> import = TRY(place_.begin_import(umask, *this));
    const Status taken = take_batches(*import);
    const Status finished = import->finish();
    TRY(answer(*import, /*goes_on=*/false));
    return taken.ok() ? finished : taken;
  }

  Status remove(Decoder& request) {
    const Reach reach = take_enum(request, Reach::kTree);
    if (!request.done()) return malformed_request();
    if (read_only_) return Error(EROFS);
    const Freed freed = TRY(place_.remove(
        reach, [&] { return call_.cancelled() ? Error(Error::kCancelled) : Status(); }));
    std::string frame;
    // It is too late to cancel, and the request must not end the wait for the sync.
    if (call_.cancelled()) TRY(receive_frame(call_.socket(), frame, kMaxClientFrameBytes));
    TRY(fs_.sync(kRootIno));
    frame.clear();
    put_numbers(frame, freed);
    return send_frame(call_.socket(), frame);
  }

 private:
  void report(std::string_view path, const Error& error) override {
    append_problem(problems_, path, error);
  }

  Status take_batches(Import& import) {
    for (std::string batch;;) {
      TRY(answer(import, /*goes_on=*/true));
      if (!TRY(receive_frame(call_.socket(), batch, kMaxClientFrameBytes))) break;
      if (batch.empty()) return {};
      TRY(import.take(batch));
    }
    return malformed_request();
  }

  Status answer(const Import& import, bool goes_on) {
    std::string frame;
    put_numbers(frame, import.tally().files, import.tally().bytes, goes_on);
    return send_frame(call_.socket(), frame + std::exchange(problems_, {}));
  }

  const ControlCall& call_;
  Filesystem& fs_;
  Place& place_;
  const bool read_only_;
  std::string problems_;
};

Status serve_place(const ControlCall& call, Filesystem& fs, std::string_view device, Front& front) {
  std::string frame;
  UniqueFd descriptor;
  TRY(receive_frame(call.socket(), frame, kMaxClientFrameBytes, &descriptor));
  if (fs.bulk() == nullptr) {
    return Error(ENOTSUP, "it is in a mounted directory, where the usual tools do this");
  }
  const Anchor anchor = TRY(identify_anchor(std::move(descriptor), device));
  Decoder request(frame);
  const Operation operation = take_enum(request, Operation::kRemove);
  const std::string path(take_text(request));
  if (!request.ok()) return malformed_request();

  const Peer& peer = call.peer();
  const Paths paths(fs, anchor.dir, {peer.uid, peer.gid, peer.groups}, Escape::kRefuse);
  const std::unique_ptr<Place> place = local_place(paths, path, LastLink::kKeep, front);
  PlaceCall work(call, fs, *place, anchor.read_only);
  if (operation == Operation::kWalk) return work.walk(request);
  return operation == Operation::kImport ? work.import(request) : work.remove(request);
}

}  // namespace

ControlCommand place_command(Filesystem& fs, std::string device,
                             std::function<std::unique_ptr<Front>()> make_front) {
  return {
      .name = kPlaceCommand,
      .run = [&fs, device = std::move(device), make_front = std::move(make_front)](
                 const ControlCall& call) { return serve_place(call, fs, device, *make_front()); },
      .open_to_others = true};
}

}  // namespace bigdir::ops
