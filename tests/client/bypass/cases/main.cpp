// cases NAME                   runs a scenario in the current directory
// cases --scenarios|--endings  lists those of one kind

#include <map>

#include "client/bypass/cases/scenario.h"

namespace cases {
namespace {

struct Entry {
  Kind kind;
  void (*body)();
};

std::map<std::string, Entry>& entries() {
  static std::map<std::string, Entry> all;
  return all;
}

void list(Kind kind) {
  for (const auto& [name, entry] : entries()) {
    if (entry.kind == kind) puts(name.c_str());
  }
}

void put_own_directory_on_path() {
  std::string self(4096, '\0');
  self.resize(MUST(readlink("/proc/self/exe", self.data(), self.size())));
  setenv("PATH", (self.substr(0, self.rfind('/')) + ":/usr/bin:/bin").c_str(), 1);
}

int run(const std::string& word) {
  if (word == "--scenarios" || word == "--endings") {
    list(word == "--scenarios" ? Kind::kScenario : Kind::kEnding);
    return 0;
  }
  if (!entries().contains(word)) {
    fputs("usage: cases NAME | --scenarios | --endings\n", stderr);
    return 2;
  }
  put_own_directory_on_path();
  setenv("LC_ALL", "C", 1);
  umask(022);
  entries().at(word).body();
  return 0;
}

}  // namespace

bool enroll(Kind kind, const char* name, void (*body)()) {
  return entries().emplace(name, Entry{kind, body}).second;
}

}  // namespace cases

int main(int argc, char** argv) { return cases::run(argc == 2 ? argv[1] : ""); }
