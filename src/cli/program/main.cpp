#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "cli/cli.h"

namespace {

// A closed standard stream would lend its number to a volume, and a message would land there.
void fill_standard_streams() {
  int fd = 0;
  do {
    fd = ::open("/dev/null", O_RDWR);
  } while (fd >= 0 && fd <= STDERR_FILENO);
  ::close(fd);
}

}  // namespace

int main(int argc, char** argv) {
  fill_standard_streams();
  // A file size limit should give an error that can be reported.
  (void)std::signal(SIGXFSZ, SIG_IGN);
  return bigdir::cli::run({argv + (argc > 0 ? 1 : 0), argv + argc}, {stdout, stderr});
}
