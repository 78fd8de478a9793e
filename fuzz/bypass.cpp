// A user's requests to the bypass, beside secrets that the user may neither read nor change.

#include <fcntl.h>

#include <cstring>

#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "fuzz/targets.h"
#include "server/bypass/executor.h"

namespace bigdir::fuzz {
namespace {

using bypass::Op;
using bypass::Request;

constexpr std::string_view kSecret = "the secret";
// An input is a series of these.
struct Message {
  Request request;
  uint8_t closes;
  uint8_t is_posted;
  std::array<char, 30> data;
};

struct NoKernel final : NegativeEntries {
  bool may_contain(Ino /*dir*/, std::string_view /*name*/) const override { return false; }
};

struct OneDirectory final : bypass::Executor::Surroundings {
  Result<bypass::Peer::Directory> directory_at(int /*fd*/) override {
    return bypass::Peer::Directory{dir, 1};
  }
  std::optional<std::vector<MountEntry>> new_mount_table() override {
    return std::vector<MountEntry>{{.id = 1}};
  }
  Ino dir = kNoIno;
};

void serve_messages(bypass::Mount& mount, Ino anchor, std::string_view input) {
  static const auto channel = std::make_unique<bypass::Channel>();
  channel->closed_count = 0;
  OneDirectory surroundings;
  surroundings.dir = anchor;
  bypass::Executor executor(mount, {.uid = 1, .gid = 1}, surroundings, *channel);
  for (Message message; input.size() >= sizeof message; input.remove_prefix(sizeof message)) {
    std::memcpy(&message, input.data(), sizeof message);
    if (message.is_posted != 0) {
      channel->posts[channel->posted++ % bypass::kMaxPosts] = {message.request, message.closes};
      continue;
    }
    channel->request = message.request;
    std::ranges::copy(message.data, channel->data.begin());
    if (message.closes != 0) {
      channel->closed[channel->closed_count++ % bypass::kMaxHandles] = message.closes - 1;
    }
    executor.serve();
    executor.read_ahead();
    CHECK(!std::string_view(channel->data.data(), kPageBytes).starts_with(kSecret));
  }
}

void run_bypass(std::string_view input) {
  if (input.find(kSecret) != std::string_view::npos) return;
  Environment& world = Environment::system();
  const auto fs =
      open_posix(open_memory({.size_bytes = 4 * kMiB}, world), {.xattrs = true}, world).take();
  constexpr Caller kRoot{.counts_lookups = false};
  const auto add = [&](Ino dir, std::string_view name, const NewInode& what) {
    return fs->make(kRoot, {dir, name}, what).take();
  };
  const Ino anchor = add(kRootIno, "anchor", {.mode = S_IFDIR | 01777}).ino;
  add(anchor, "up", {.mode = S_IFLNK, .symlink_target = "../above"});
  const std::array secrets{add(kRootIno, "above", {.mode = 0666, .contents = kSecret}),
                           add(anchor, "private", {.mode = 0600, .contents = kSecret})};

  const NoKernel no_kernel;
  bypass::Mount mount{.fs = *fs,
                      .negative_entries = no_kernel,
                      .in_kernel = [](Ino /*ino*/) { return bypass::InKernel::kNothing; },
                      .is_synchronous = [] { return false; },
                      .expire_other_caches = [](const bypass::Channel& /*own*/) {},
                      .invalidate = [](const Change& /*change*/) {},
                      .on_loss = [](uint64_t /*bytes*/, const Error& /*cause*/) { CHECK(false); }};
  serve_messages(mount, anchor, input);

  for (const Attr& secret : secrets) CHECK(fs->get_attr(secret.ino).take() == secret);
  Stats stats;
  fs->report(stats);
  CHECK(stats.at("holds.inodes") == 0);
}

// Each kind of request on each kind of name, with a file of the user's own open.
Seeds bypass_seeds() {
  const auto encode = [](Request request, std::string_view path, std::string_view second = "",
                         bool is_posted = false) {
    request.path_bytes = path.size();
    request.second_path_bytes = second.size();
    Message message{.request = request, .is_posted = is_posted};
    (std::string(path) += second).copy(message.data.data(), message.data.size());
    return std::string(reinterpret_cast<const char*>(&message), sizeof message);
  };
  Seeds seeds;
  for (const std::string_view path : {"", "own", "private", "up", "../above", "/above"}) {
    std::string& seed = seeds.emplace_back(encode({.op = Op::kAnchor}, ""));
    seed += encode({.op = Op::kOpen, .other = 1, .flags = O_RDWR | O_CREAT, .mode = 0644}, "own");
    for (uint8_t op = raw(Op::kOpen); op <= raw(Op::kHandOver); ++op) {
      const bypass::HandleId other = Op{op} == Op::kOpen ? 2 : 0;
      const Request request{
          .op = Op{op}, .handle = path.empty() ? 1U : 0U, .other = other, .length = 64};
      seed += encode(request, path, "user.new");
      if (path.empty()) seed += encode(request, "", "", /*is_posted=*/true);
    }
  }
  return seeds;
}

}  // namespace

const Target kBypass{"bypass", run_bypass, bypass_seeds};

}  // namespace bigdir::fuzz
