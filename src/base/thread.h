#pragma once

#include <functional>
#include <thread>

namespace bigdir {

// Starts a thread that blocks all signals. They are the host program's to handle, one would cut a
// system call short, and SIGXFSZ would end the process. `name` has at most 15 characters.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace bigdir
