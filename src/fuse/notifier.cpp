#include "fuse/notifier.h"

#include <linux/fuse.h>
#include <sys/uio.h>

#include "base/blocking.h"

namespace bigdir::fuse {
namespace {

// Notices are written by hand: libfuse 3.14 and its time's kernel headers lack pruning, and later
// releases changed the call that expires a name. Kernels that cannot expire a name drop it instead.
constexpr int kNotifyPrune = 9;
constexpr unsigned kFirstProtocolThatPrunes = 45;
constexpr uint32_t kExpireOnly = 1;

struct PruneNotice {
  uint32_t count;
  uint32_t padding;
  uint64_t spare;
};

// A failure means that the kernel no longer has the thing, which is what was asked for.
template <class Notice>
void send_notice(int device, int code, Notice notice, std::span<const std::byte> tail = {}) {
  fuse_out_header header{.error = code};
  header.len = sizeof header + sizeof notice + tail.size();
  const std::array<iovec, 3> parts{{{&header, sizeof header},
                                    {&notice, sizeof notice},
                                    {const_cast<std::byte*>(tail.data()), tail.size()}}};
  [[maybe_unused]] const ssize_t written = ::writev(device, parts.data(), parts.size());
}

}  // namespace

Notifier::Notifier(Context& context, int device)
    : context_(context), device_(device), name_sender_(&Notifier::send_names, this) {
  if (context.protocol_minor >= kFirstProtocolThatPrunes) {
    pruner_ = std::thread(&Notifier::prune, this);
  }
  context_.fs.attach(this);
  context_.versions.attach(this);
}

Notifier::~Notifier() {
  context_.fs.attach(nullptr);
  context_.versions.attach(nullptr);
  context_.kernel_inodes.stop();
  {
    const Lock lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
  }
  name_sender_.join();
  if (pruner_.joinable()) pruner_.join();
}

void Notifier::drop_attributes(Ino ino) {
  send_notice(device_, FUSE_NOTIFY_INVAL_INODE, fuse_notify_inval_inode_out{raw(ino), -1, 0});
}

void Notifier::drop_contents(Ino ino) {
  const BlockingScope blocking;
  send_notice(device_, FUSE_NOTIFY_INVAL_INODE, fuse_notify_inval_inode_out{raw(ino), 0, 0});
}

void Notifier::expire_name(Ino dir, std::string_view name) {
  queue({dir, std::string(name), true});
}

void Notifier::release_name(Ino dir, std::string_view name) {
  queue({dir, std::string(name), false});
}

void Notifier::queue(NameNotice notice) {
  const Lock lock(mutex_);
  names_.push_back(std::move(notice));
  ++names_queued_;
  changed_.notify_all();
}

void Notifier::flush_names() {
  const Lock lock(mutex_);
  for (const uint64_t wanted = names_queued_; names_sent_ < wanted;) changed_.wait(mutex_);
}

void Notifier::collect_dirty_pages() {
  // The kernel cannot drop a dirty page without writing it first.
  for (Ino after = kNoIno;;) {
    const std::vector<Ino> inos = context_.kernel_inodes.list(after, 4096);
    if (inos.empty()) return;
    for (const Ino ino : inos) drop_contents(ino);
    after = inos.back();
  }
}

void Notifier::send_names() {
  const Lock lock(mutex_);
  while (!stopping_) {
    if (names_.empty()) {
      changed_.wait(mutex_);
      continue;
    }
    const NameNotice notice = std::move(names_.front());
    names_.pop_front();
    mutex_.unlock();
    const fuse_notify_inval_entry_out entry{raw(notice.dir),
                                            static_cast<uint32_t>(notice.name.size()),
                                            notice.expire_only ? kExpireOnly : 0};
    send_notice(device_, FUSE_NOTIFY_INVAL_ENTRY, entry,
                std::as_bytes(std::span(notice.name.c_str(), notice.name.size() + 1)));
    mutex_.lock();
    ++names_sent_;
    changed_.notify_all();
  }
}

void Notifier::prune() {
  while (true) {
    const std::vector<Ino> victims = context_.kernel_inodes.await_victims();
    if (victims.empty()) return;
    send_notice(device_, kNotifyPrune, PruneNotice{static_cast<uint32_t>(victims.size())},
                std::as_bytes(std::span(victims)));
  }
}

}  // namespace bigdir::fuse
