#include "server/fuse/notifier.h"

#include <algorithm>

namespace bigdir::fuse {

Notifier::Notifier(Context& context, int device)
    : context_(context), device_(device), name_sender_(&Notifier::send_names, this) {
  if (context.protocol_minor >= kFirstProtocolThatPrunes) {
    pruner_ = std::thread(&Notifier::prune, this);
  }
  context_.kernel_cache = this;
  context_.dirty_pages.attach(device);
  context_.fs.attach(this);
  context_.versions.attach(this);
}

Notifier::~Notifier() { stop(); }

void Notifier::stop() {
  if (!name_sender_.joinable()) return;
  context_.fs.attach(nullptr);
  context_.versions.attach(nullptr);
  context_.dirty_pages.attach(DirtyPages::kDetached);
  context_.kernel_inodes.stop();
  {
    const Lock lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
  }
  name_sender_.join();
  if (pruner_.joinable()) pruner_.join();
}

void Notifier::drop_attributes(Ino ino) { invalidate_attributes(device_, ino); }

void Notifier::drop_contents(Ino ino) { invalidate_pages(device_, ino, 0, 0); }

void Notifier::expire_name(Ino dir, std::string_view name) {
  if (!context_.leases_names()) return queue({dir, std::string(name), NameNotice::kExpire});
  const Lock lock(mutex_);
  await_lease(Environment::system().uptime());
}

void Notifier::release_name(Ino dir, std::string_view name) {
  queue({dir, std::string(name), NameNotice::kDrop});
}

void Notifier::queue(QueuedName name) {
  const Lock lock(mutex_);
  names_.push_back(std::move(name));
  ++names_queued_;
  changed_.notify_all();
}

void Notifier::await_lease(Duration start) {
  // The kernel counts from when it gets the reply, in ticks.
  constexpr std::chrono::milliseconds kMargin{50};
  leases_end_ = std::max(leases_end_, start + kNameLease + kMargin);
}

void Notifier::flush_names() {
  Environment& clock = Environment::system();
  Duration leases_end{};
  {
    const Lock lock(mutex_);
    for (const uint64_t wanted = names_queued_; names_sent_ < wanted;) changed_.wait(mutex_);
    leases_end = leases_end_;
  }
  if (const Duration now = clock.uptime(); now < leases_end) clock.sleep(leases_end - now);
}

void Notifier::send_names() {
  const Lock lock(mutex_);
  while (!stopping_) {
    if (names_.empty()) {
      changed_.wait(mutex_);
      continue;
    }
    const QueuedName next = std::move(names_.front());
    names_.pop_front();
    mutex_.unlock();
    const bool found = invalidate_name(device_, next.dir, next.name, next.kind);
    mutex_.lock();
    if (!found) await_lease(context_.absent_names.last_told(next.dir, next.name));
    ++names_sent_;
    changed_.notify_all();
  }
}

void Notifier::prune() {
  while (true) {
    const std::vector<Ino> victims = context_.kernel_inodes.await_victims();
    if (victims.empty()) return;
    prune_inodes(device_, victims);
  }
}

}  // namespace bigdir::fuse
