#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>

// A scenario works in the current directory, which starts empty, and prints a transcript that is
// the same on every run. It makes its files itself, and as late as it can: those that the kernel
// has looked up are left to the mount.

namespace cases {

enum class Kind {
  kScenario,
  kEnding,  // A scenario that ends the mount, whose root must be the parent directory.
  kRole,    // What a scenario has another process do.
};

bool enroll(Kind kind, const char* name, void (*body)());

#define ENROLL(kind, name)                                \
  void name();                                            \
  const bool name##_enrolled = enroll(kind, #name, name); \
  void name()
#define SCENARIO(name) ENROLL(Kind::kScenario, name)
#define ENDING(name) ENROLL(Kind::kEnding, name)
#define ROLE(name) ENROLL(Kind::kRole, name)

// Ends the process unless the condition holds.
#define REQUIRE(...) require(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__)
// The result of a call that must succeed.
#define MUST(...) must((__VA_ARGS__), #__VA_ARGS__)
// Adds a call's result to the transcript, or its errno, and returns it.
#define SHOW(...) show((__VA_ARGS__), #__VA_ARGS__)
// These do the same, and also require a certain outcome.
#define GIVES(result, ...) require(SHOW(__VA_ARGS__) == (result), #__VA_ARGS__ " gives " #result)
#define FAILS(code, ...) \
  require(SHOW(__VA_ARGS__) < 0 && errno == (code), #__VA_ARGS__ " fails with " #code)

void require(bool holds, const char* what, const char* file = __builtin_FILE(),
             int line = __builtin_LINE());
int must(long result, const char* call, const char* file = __builtin_FILE(),
         int line = __builtin_LINE());
int show(long result, const char* call);
void show_text(const std::string& label, const std::string& text);
// Shows `text`, which must be as expected.
void expect_text(const std::string& label, const std::string& text, const std::string& expected);
// Ends the process with the exit code for "skipped" unless it is root's.
void needs_root();

// Makes a file, and leaves it open for reading and writing at its end.
int create(const std::string& path, const std::string& text = "", mode_t mode = 0644);
void put(const std::string& path, const std::string& text, mode_t mode = 0644);
void write_all(int fd, const std::string& text);
std::string read_up_to(int fd, size_t length);
std::string contents(const std::string& path);
void expect_file(const std::string& path, const std::string& expected);
// Shows the mode, links, owner and size, without following a symbolic link.
struct stat show_status(const std::string& path);
struct stat status_of(int fd);
std::string working_directory();

// Runs `body` in a fork.
pid_t start(const std::function<void()>& body);
// The exit code, or 128 plus the signal that ended it.
int finish(pid_t child);
int in_child(const std::function<void()>& body);
// Runs a bash script that stops at its first failure. `cases` and its children are on the path.
int shell(const std::string& script);

// A shell that uses the plain mount. Start it first: a fork hands open files to the kernel.
class PlainShell {
 public:
  PlainShell();
  ~PlainShell();
  PlainShell(const PlainShell&) = delete;
  PlainShell& operator=(const PlainShell&) = delete;

  // Runs a command, whose output must be as expected, apart from a last newline.
  void run(const std::string& command, const std::string& expected = "");
  // The two halves of that, to do something else meanwhile.
  void begin(const std::string& command);
  void end(const std::string& expected = "");

 private:
  int socket_ = -1;
  pid_t pid_ = 0;
  std::string command_;
};

}  // namespace cases
