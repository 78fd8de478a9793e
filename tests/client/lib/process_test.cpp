// How a program ends and forks.

#include <bigdir/bigdir.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include <csignal>
#include <optional>
#include <thread>

#include "client/lib/errors.h"
#include "support/scratch_dir.h"

namespace bigdir::test {
namespace {

const std::string kLongText(100'000, 'a');

// A global that is made before the library is first used, and so is destroyed late.
struct Application {
  ~Application() {
    if (volume) volume->write("last", volume->read("first"));
  }
  std::optional<Volume> volume;
} application;

// Runs `body` as the rest of a child's main function, and returns its exit status.
int status_of(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child == 0) {
    [&]() noexcept { body(); }();
    std::exit(0);
  }
  int status = 0;
  EXPECT_EQ(::waitpid(child, &status, 0), child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

// Leaves a write in memory that the host will refuse.
Volume with_a_doomed_write() {
  Volume volume("v", Mode::kCreate, {.timeout = std::chrono::milliseconds(50)});
  volume.write("room", "is set aside for this");
  volume.sync();
  std::signal(SIGXFSZ, SIG_IGN);
  const rlimit nothing{};
  ::setrlimit(RLIMIT_FSIZE, &nothing);
  volume.write("doomed", "x");
  return volume;
}

class Ending : public testing::Test {
 protected:
  const ScratchDir scratch;
};

TEST_F(Ending, AGlobalIsUsableInItsOwnersDestructor) {
  const auto body = [] {
    application.volume.emplace("v", Mode::kCreate, Options{.compress = true});
    application.volume->write("first", kLongText);
    application.volume->sync();
    application.volume->read("first");
  };
  ASSERT_EQ(status_of(body), 0);
  EXPECT_TRUE(Volume("v").read("last") == kLongText);
}

TEST_F(Ending, AVolumeThatIsNeverDestroyedIsStored) {
  for (const auto end : {std::exit, std::quick_exit}) {
    std::filesystem::remove("v");
    const auto body = [&] {
      Volume volume("v", Mode::kCreate);
      File file = volume.open("file", O_WRONLY | O_CREAT);
      file.append("kept");
      end(3);
    };
    ASSERT_EQ(status_of(body), 3);
    EXPECT_EQ(Volume("v").read("file"), "kept");
  }
}

TEST_F(Ending, AThreadThatIsStillWritingNeitherAbortsNorLosesAWrite) {
  const auto body = [] {
    Volume volume("v", Mode::kCreate);
    const int receipts = ::open("receipts", O_WRONLY | O_CREAT | O_APPEND, 0600);
    std::thread([volume, receipts]() mutable {
      for (int i = 0;; ++i) {
        volume.write(std::to_string(i), "x");
        if (::write(receipts, ".", 1) != 1) std::abort();
      }
    }).detach();
    while (volume.count("/") < 50) std::this_thread::yield();
  };
  ASSERT_EQ(status_of(body), 0);
  EXPECT_GE(Volume("v").count("/"), std::filesystem::file_size("receipts"));
}

TEST_F(Ending, ALossThatNobodyCouldBeToldOfFailsTheProcess) {
  const auto status_after = [](const std::function<void(Volume&)>& then) {
    std::filesystem::remove("v");
    return status_of([&] {
      Volume volume = with_a_doomed_write();
      then(volume);
    });
  };
  EXPECT_EQ(status_after([](Volume&) {}), EX_IOERR);
  EXPECT_EQ(status_after([](Volume&) { std::exit(0); }), EX_IOERR);
  EXPECT_EQ(status_after([](Volume&) { std::exit(3); }), 3);
  // These two got the error.
  EXPECT_EQ(status_after([](Volume& volume) { CHECK(failure_of([&] { volume.sync(); })); }), 0);
  EXPECT_EQ(status_after([](Volume& volume) { CHECK(failure_of([&] { volume.close(); })); }), 0);
}

TEST_F(Ending, AnExitFromInsideACallSaysSoAndDoesNotHang) {
  const auto body = [] {
    const auto as_a_signal_handler = []() -> bool { std::exit(0); };
    bool armed = false;
    Volume volume("v", Mode::kCreate,
                  {.interrupted = [&] { return armed && as_a_signal_handler(); }});
    armed = true;
    volume.write("long", std::string(1 << 20, 'x'));
  };
  EXPECT_EQ(status_of(body), EX_IOERR);
}

class Forking : public Ending {
 protected:
  static void make(const std::string& path, std::string_view first, std::string_view second) {
    Volume volume(path, Mode::kCreate);
    volume.write(first, first);
    volume.write(second, second);
  }
};

TEST_F(Forking, AReaderKeepsItsVolumeWhenTheNameIsGivenToAnother) {
  make("v", "cat", "dog");
  make("next", "dog", "cat");
  const File file = Volume("v").open("cat", O_RDONLY);
  std::filesystem::rename("next", "v");
  const auto body = [&] {
    std::string bytes(3, '?');
    file.read(0, bytes);
    ::_exit(bytes == "cat" ? 0 : 1);
  };
  EXPECT_EQ(status_of(body), 0);
}

TEST_F(Forking, AReaderRefusesAnotherVolumeInTheSameFile) {
  make("v", "cat", "dog");
  make("next", "dog", "cat");
  const File file = Volume("v").open("cat", O_RDONLY);
  std::filesystem::copy_file("next", "v", std::filesystem::copy_options::overwrite_existing);
  EXPECT_EQ(status_of([&] { ::_exit(failure_of([&] { file.stat(); })); }), ESTALE);
}

TEST_F(Forking, AChildDoesNotKeepTheVolumeLocked) {
  Volume volume("v", Mode::kCreate);
  const pid_t child = ::fork();
  while (child == 0) ::pause();
  volume.close();
  EXPECT_ERRNO(0, Volume("v", Mode::kWrite, {.timeout = std::chrono::seconds(5)}));
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
}

}  // namespace
}  // namespace bigdir::test
