#include "fs/volume/gate.h"

#include "base/blocking.h"
#include "base/interrupt.h"

namespace bigdir {

Status Gate::close() {
  keeper_ = std::this_thread::get_id();
  set(Bars::kUpdates);
  while (updates_ != 0) {
    TRY(check_interrupt());
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return {};
}

void Gate::set(Bars bars) {
  const Lock lock(mutex_);
  bars_ = bars;
  lowered_.notify_all();
}

Status Gate::await(Bars bars) {
  if (is_keeper()) return {};
  const BlockingScope blocking;
  for (;;) {
    TRY(check_interrupt());
    const Lock lock(mutex_);
    if (bars_ < bars) return {};
    lowered_.wait_for(mutex_, kInterruptPollGap);
  }
}

}  // namespace bigdir
