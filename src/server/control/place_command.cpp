// The server's side of remote_place.h. All that a client sends may be hostile.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/statvfs.h>

#include "ops/bulk/batch.h"
#include "ops/bulk/wire.h"
#include "server/control/remote_place.h"

namespace bigdir::ops {
namespace {

constexpr size_t kMaxClientMessageBytes = 4 * kMiB;

struct Anchor {
  Ino dir;
  bool read_only;  // A bind mount can be read-only though the filesystem is not.
};

// Closes the descriptor, which would keep the mount busy.
Result<Anchor> identify_anchor(UniqueFd descriptor, const ServedMount& served) {
  // DONT_SYNC: it may belong to another filesystem, which could hang.
  struct statx status{};
  if (::statx(descriptor.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_TYPE,
              &status) != 0 ||
      fmt::format("{}:{}", status.stx_dev_major, status.stx_dev_minor) != served.device ||
      !S_ISDIR(status.stx_mode)) {
    return Error(EXDEV, "not a directory of this mount");
  }
  struct statvfs mount{};
  if (::fstatvfs(descriptor.get(), &mount) != 0) return Error(errno);
  // The kernel gives its root this number until it has asked for the attributes.
  const Ino dir{status.stx_ino};
  return Anchor{dir == kRootIno ? served.root : dir, (mount.f_flag & ST_RDONLY) != 0};
}

class PlaceCall final : private Problems {
 public:
  PlaceCall(const ControlCall& call, Filesystem& fs, const KernelCacheHooks& kernel, Place& place,
            bool read_only)
      : call_(call), fs_(fs), kernel_(kernel), place_(place), read_only_(read_only) {}

  Status walk(Decoder& request) {
    const Query query = Query::decode(request);
    if (!request.done()) return malformed_message();
    if (query.deletes && read_only_) return Error(EROFS);
    kernel_.write_back();
    BatchWriter writer([&](std::string& batch) { return reply(batch); });
    const Status walked = place_.walk(query, writer, writer);
    TRY(writer.flush());
    TRY(walked);
    return query.deletes ? fs_.sync(kRootIno) : Status();
  }

  Status import(Decoder& request) {
    const ImportRules rules{.umask = request.number<uint32_t>(),
                            .updates = request.number() != 0,
                            .deletes = request.number() != 0,
                            .excluded = {take_texts(request)}};
    if (!request.done()) return malformed_message();
    if (read_only_) return Error(EROFS);
    const std::unique_ptr<Import> import = TRY(place_.begin_import(rules, *this));
    const Result<Stream> taken = take_batches(*import);
    const Status finished = import->finish(taken.ok() ? *taken : Stream::kPartial);
    TRY(answer(*import, /*continues=*/false));
    return taken.ok() ? finished : taken.error();
  }

  Status remove(Decoder& request) {
    const Reach reach = take_enum(request, Reach::kTree);
    if (!request.done()) return malformed_message();
    if (read_only_) return Error(EROFS);
    const Freed freed = TRY(place_.remove(
        reach, [&] { return call_.cancelled() ? Error(Error::kCancelled) : Status(); }, *this));
    std::string data;
    // It is too late to cancel. Consume the message, or it would interrupt the sync.
    if (call_.cancelled()) TRY(call_.socket.receive(data, kMaxClientMessageBytes));
    TRY(fs_.sync(kRootIno));
    data.clear();
    put_numbers(data, freed);
    return reply(data);
  }

  Status set_quota(Decoder& request) {
    QuotaChange change;
    for (std::optional<uint64_t>* limit : {&change.bytes, &change.inodes}) {
      const bool is_given = request.number() != 0;
      if (const uint64_t value = request.number(); is_given) *limit = value;
    }
    if (!request.done()) return malformed_message();
    if (read_only_) return Error(EROFS);
    TRY(place_.set_quota(change));
    return fs_.sync(kRootIno);
  }

  Status list_quotas() {
    kernel_.write_back();
    for (const QuotaReport& one : TRY(place_.list_quotas())) {
      std::string data;
      put_text(data, one.path);
      put_numbers(data, one.quota.bytes, one.quota.inodes, one.used_bytes, one.used_inodes);
      TRY(call_.socket.send(data));
    }
    return {};
  }

 private:
  void report(std::string_view path, const Error& error) override {
    append_problem(problems_, path, error);
  }

  Status reply(std::string_view data) {
    kernel_.flush();
    return call_.socket.send(data);
  }

  Result<Stream> take_batches(Import& import) {
    for (std::string data;;) {
      TRY(answer(import, /*continues=*/true));
      if (!TRY(call_.socket.receive(data, kMaxClientMessageBytes))) break;
      Decoder in(data);
      const ImportStep step = take_enum(in, ImportStep::kFinishWhole);
      if (!in.ok()) break;
      if (step == ImportStep::kFinishPartial) return Stream::kPartial;
      if (step == ImportStep::kFinishWhole) return Stream::kWhole;
      if (step == ImportStep::kTake) {
        TRY(import.take(in.rest()));
      } else {
        const std::vector<bool> answers = TRY(import.find_unchanged(in.rest()));
        unchanged_.assign(answers.begin(), answers.end());
      }
    }
    return malformed_message();
  }

  Status answer(const Import& import, bool continues) {
    std::string data;
    put_numbers(data, import.tally().files, import.tally().bytes, continues);
    put_text(data, std::exchange(unchanged_, {}));
    return reply(data + std::exchange(problems_, {}));
  }

  const ControlCall& call_;
  Filesystem& fs_;
  const KernelCacheHooks& kernel_;
  Place& place_;
  const bool read_only_;
  std::string problems_;
  std::string unchanged_;
};

Status serve_place(const ControlCall& call, LocalFilesystem* fs, const ServedMount& mount,
                   const KernelCacheHooks& kernel) {
  std::string data;
  TRY(call.socket.receive(data, kMaxClientMessageBytes));
  // There a client makes the system calls itself.
  if (fs == nullptr) return Error(ENOTSUP, "it is in a mounted directory");
  const Anchor anchor = TRY(identify_anchor(std::move(call.descriptor), mount));
  Decoder request(data);
  const PlaceOperation operation = take_enum(request, PlaceOperation::kListQuotas);
  const std::string path(take_text(request));
  if (!request.ok()) return malformed_message();

  const Peer& peer = call.peer;
  Caller caller{.uid = peer.uid, .gid = peer.gid, .groups = peer.groups};
  if (mount.replaces_owners && !caller.is_root()) {
    caller.capabilities = capability_bit(CAP_DAC_OVERRIDE) | capability_bit(CAP_FOWNER);
  }
  const Paths paths(*fs, anchor.dir, caller, Escape::kRefuse);
  const std::unique_ptr<Place> place = local_place(paths, path, LastLink::kKeep);
  PlaceCall work(call, *fs, kernel, *place, anchor.read_only);
  if (operation == PlaceOperation::kWalk) return work.walk(request);
  if (operation == PlaceOperation::kSetQuota) return work.set_quota(request);
  if (operation == PlaceOperation::kListQuotas) return work.list_quotas();
  return operation == PlaceOperation::kImport ? work.import(request) : work.remove(request);
}

}  // namespace

ControlCommand place_command(LocalFilesystem* fs, ServedMount mount, KernelCacheHooks kernel) {
  const bool open_to_others = !mount.replaces_owners;
  auto run = [fs, mount = std::move(mount), kernel = std::move(kernel)](const ControlCall& call) {
    Status served = serve_place(call, fs, mount, kernel);
    if (!served.ok()) kernel.flush();
    return served;
  };
  return {.name = kPlaceCommand, .run = std::move(run), .open_to_others = open_to_others};
}

}  // namespace bigdir::ops
