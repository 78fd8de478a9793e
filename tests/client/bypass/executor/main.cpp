// executor ROOT: makes the system calls for each operation that arrives on its input, a socket, and
// answers there with an errno and a value.

#include "client/bypass/executor/channel.h"
#include "fs/conformance/operations/executors.h"

int main(int argc, char** argv) {
  using namespace bigdir::test;
  if (argc != 2) return 2;
  SyscallExecutor executor(argv[1]);
  Channel channel(STDIN_FILENO);
  for (Operation operation; channel.receive_operation(operation);) {
    const bigdir::Result<std::string> result = executor.run(operation);
    const int code = result.ok() ? 0 : result.code();
    if (!channel.send(code, result.ok() ? *result : std::string())) return 1;
  }
}
