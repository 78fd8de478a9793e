#include "client/cli/terminal.h"

#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

#include <array>

#include "base/text.h"
#include "base/unique_fd.h"
#include "ops/archive/host_io.h"

namespace bigdir::cli {

Result<std::string> ask_unseen(const std::string& question) {
  const UniqueFd terminal(::open("/dev/tty", O_RDWR | O_CLOEXEC));
  termios before{};
  if (terminal.get() < 0 || ::tcgetattr(terminal.get(), &before) != 0) {
    return Error(ENOKEY,
                 "it needs a key, and there is no terminal to ask on; give --key-file, or set "
                 "BIGDIR_KEY_FILE");
  }
  // Ctrl-C ends the line instead of the process, which would leave the terminal without its echo.
  termios unseen = before;
  unseen.c_lflag = (unseen.c_lflag | ICANON) & ~(ECHO | ECHONL | ISIG);
  unseen.c_iflag |= ICRNL;
  unseen.c_cc[VEOL] = before.c_cc[VINTR];
  if (::tcsetattr(terminal.get(), TCSAFLUSH, &unseen) != 0) return Error::from_errno("/dev/tty");
  (void)ops::write_all(terminal.get(), one_line(question) + ": ");
  std::array<char, 4096> line{};  // All that a terminal keeps.
  const ssize_t size = ::read(terminal.get(), line.data(), line.size());
  ::tcsetattr(terminal.get(), TCSANOW, &before);
  (void)ops::write_all(terminal.get(), "\n");
  if (size <= 0 || line[size - 1] != '\n') return Error(ENOKEY, "no passphrase was given");
  return std::string(line.data(), size - 1);
}

}  // namespace bigdir::cli
