#pragma once

#include <memory>
#include <set>

#include "fs/posix/store.h"

namespace bigdir::test {

// What a FickleStore does besides restarting transactions. A test may change it between calls.
struct Faults {
  bool read_only = false;
  bool follows = false;
  std::set<Ino> damaged;  // Reading these gives EIO.
  uint64_t restarts = 0;  // Counted by the store.
};

// Treats transactions as harshly as the contract allows: any call that may fail does so at random,
// and the transaction is run again. One that breaks the order of phases fails the test. Both
// arguments outlive it, so a test can mount `inner` again, or drop a mount as a crash would.
std::unique_ptr<Store> fickle_store(Store& inner, Faults& faults);

}  // namespace bigdir::test
