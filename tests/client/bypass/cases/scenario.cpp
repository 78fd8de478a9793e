#include "client/bypass/cases/scenario.h"

#include <sys/prctl.h>
#include <sys/socket.h>

#include <climits>

namespace cases {

void require(bool holds, const char* what, const char* file, int line) {
  if (holds) return;
  dprintf(STDERR_FILENO, "%s:%d: failed: %s (errno: %m)\n", basename(file), line, what);
  _exit(1);
}

int must(long result, const char* call, const char* file, int line) {
  require(result >= 0, call, file, line);
  return static_cast<int>(result);
}

int show(long result, const char* call) {
  const int error = errno;
  show_text(call, result < 0 ? strerrorname_np(error) : std::to_string(result));
  errno = error;
  return static_cast<int>(result);
}

void show_text(const std::string& label, const std::string& text) {
  std::string line = label + ": ";
  for (const char c : text) line += c == '\n' ? "\\n" : c == '\0' ? "\\0" : std::string(1, c);
  write_all(STDOUT_FILENO, line + "\n");
}

void expect_text(const std::string& label, const std::string& text, const std::string& expected) {
  show_text(label, text);
  require(text == expected, (label + " is '" + expected + "'").c_str());
}

void needs_root() {
  if (geteuid() != 0) _exit(77);
}

int create(const std::string& path, const std::string& text, mode_t mode) {
  const int fd = MUST(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL, mode));
  if (!text.empty()) write_all(fd, text);
  return fd;
}

void put(const std::string& path, const std::string& text, mode_t mode) {
  MUST(close(create(path, text, mode)));
}

void write_all(int fd, const std::string& text) {
  REQUIRE(write(fd, text.data(), text.size()) == std::ssize(text));
}

std::string read_up_to(int fd, size_t length) {
  std::string text(length, '?');
  text.resize(MUST(read(fd, text.data(), length)));
  return text;
}

std::string contents(const std::string& path) {
  const int fd = MUST(open(path.c_str(), O_RDONLY));
  std::string text;
  for (std::string part; !(part = read_up_to(fd, 1 << 16)).empty();) text += part;
  MUST(close(fd));
  return text;
}

void expect_file(const std::string& path, const std::string& expected) {
  expect_text(path, contents(path), expected);
}

struct stat show_status(const std::string& path) {
  struct stat status{};
  MUST(lstat(path.c_str(), &status));
  dprintf(STDOUT_FILENO, "%s: mode %o, %lu links, owner %u:%u, %ld bytes\n", path.c_str(),
          status.st_mode, status.st_nlink, status.st_uid, status.st_gid, status.st_size);
  return status;
}

struct stat status_of(int fd) {
  struct stat status{};
  MUST(fstat(fd, &status));
  return status;
}

std::string working_directory() {
  char path[PATH_MAX];
  REQUIRE(getcwd(path, sizeof path));
  return path;
}

pid_t start(const std::function<void()>& body) {
  const pid_t child = MUST(fork());
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  body();
  exit(0);
}

int finish(pid_t child) {
  int status = 0;
  MUST(waitpid(child, &status, 0));
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int in_child(const std::function<void()>& body) { return finish(start(body)); }

int shell(const std::string& script) {
  return in_child([&] { MUST(execlp("bash", "bash", "-ec", script.c_str(), nullptr)); });
}

PlainShell::PlainShell() {
  int ends[2];
  MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
  pid_ = start([&] {
    MUST(dup2(ends[1], STDIN_FILENO));
    MUST(dup2(ends[1], STDOUT_FILENO));
    unsetenv("LD_PRELOAD");
    MUST(execlp("sh", "sh", nullptr));
  });
  close(ends[1]);
  socket_ = ends[0];
}

PlainShell::~PlainShell() {
  shutdown(socket_, SHUT_WR);
  REQUIRE(finish(pid_) == 0);
  close(socket_);
}

void PlainShell::run(const std::string& command, const std::string& expected) {
  begin(command);
  end(expected);
}

void PlainShell::begin(const std::string& command) {
  command_ = command;
  write_all(socket_, "{ " + command + "; } </dev/null 2>&1 || echo failed; printf '\\0'\n");
}

void PlainShell::end(const std::string& expected) {
  std::string output;
  while (!output.ends_with('\0')) {
    const std::string part = read_up_to(socket_, 4096);
    REQUIRE(!part.empty());
    output += part;
  }
  output.pop_back();
  if (output.ends_with('\n')) output.pop_back();
  expect_text("plain " + command_, output, expected);
}

}  // namespace cases
