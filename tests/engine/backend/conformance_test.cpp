// What every Backend promises.

#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "engine/backend/file/file_backend.h"
#include "engine/backend/file/host_file.h"
#include "engine/backend/s3/rig/sim_bucket.h"
#include "support/expect.h"
#include "support/fake_environment.h"
#include "support/scratch_dir.h"

namespace bigdir::test {
namespace {

using Opened = Result<std::unique_ptr<Backend>>;

// A place with no volume yet. Without a mode, the call creates one.
using Place = std::function<Opened(std::optional<OpenMode>, Environment&)>;

Place file_place() {
  return [dir = std::make_shared<ScratchDir>()](std::optional<OpenMode> mode,
                                                Environment& environment) -> Opened {
    if (!mode) return create_file_backend("volume");
    return open_disk_backend(TRY(open_host_file("volume", mode == OpenMode::kWrite)), "volume",
                             *mode, environment);
  };
}

Place bucket_place(const std::function<s3::Connection()>& connect, BucketOptions options) {
  return [=](std::optional<OpenMode> mode, Environment& environment) {
    return mode ? open_bucket_backend(connect(), *mode, options, environment)
                : create_bucket_backend(connect(), options, environment);
  };
}

Place sim_bucket_place(BucketOptions options) {
  return bucket_place([bucket = std::make_shared<SimBucket>()] { return bucket->connect(); },
                      options);
}

struct Kind {
  std::string name;
  std::function<Place()> make_place;
  bool needs_real_time = false;
};

std::vector<Kind> kinds() {
  // s3.RealService runs this program again, with these two set.
  const char* real = std::getenv("BIGDIR_TEST_BUCKET");
  if (real != nullptr && std::getenv("AWS_ENDPOINT_URL") != nullptr) {
    const auto fresh_prefix = [real] {
      const std::string address = real + ("/é +&" + std::to_string(Environment::system().random()));
      return bucket_place([address] { return must(s3::connect(address)); }, {});
    };
    return {{"RealBucket", fresh_prefix, true}};
  }
  return {{"File", file_place},
          {"Bucket", [] { return sim_bucket_place({}); }},
          {"BucketWithoutThreads", [] { return sim_bucket_place(kWithoutThreads); }}};
}

class AnyBackend : public testing::TestWithParam<Kind> {
 protected:
  static constexpr uint64_t kSegmentBytes = 256 * kKiB;

  Opened try_open(std::optional<OpenMode> mode) {
    return place_(mode, GetParam().needs_real_time ? Environment::system() : environment_);
  }
  std::unique_ptr<Backend> create() {
    std::unique_ptr<Backend> backend = must(try_open(std::nullopt));
    backend->format(kSegmentBytes);
    return backend;
  }
  std::unique_ptr<Backend> create_with_superblock() {
    std::unique_ptr<Backend> backend = create();
    must(backend->write_superblock("superblock"));
    return backend;
  }

  static std::string contents(SegmentId segment) {
    std::mt19937_64 random(segment.serial);
    std::string bytes((1 + random() % (kSegmentBytes / kSectorBytes)) * kSectorBytes, '\0');
    for (size_t i = 0; i < bytes.size(); i += 97) bytes[i] = static_cast<char>(random() | 1);
    return bytes;
  }
  static void write(Backend& backend, SegmentId segment) {
    const std::string bytes = contents(segment);
    must(backend.reserve(segment.slot));
    must(backend.write(segment, 0, bytes.substr(0, kSectorBytes)));
    must(backend.write(segment, kSectorBytes, bytes.substr(kSectorBytes)));
  }
  static void store(Backend& backend, std::initializer_list<SegmentId> segments) {
    for (const SegmentId& segment : segments) {
      write(backend, segment);
      must(backend.seal(segment));
    }
    must(backend.sync());
  }
  static bool holds(Backend& backend, SegmentId segment) {
    std::string bytes(contents(segment).size(), '?');
    return backend.read(segment, 0, bytes).ok() && bytes == contents(segment);
  }

 private:
  FakeEnvironment environment_;
  const Place place_ = GetParam().make_place();
};

TEST_P(AnyBackend, KeepsItsNewestSuperblockAndItsSegmentSize) {
  const std::string longest(kMaxSuperblockBytes, '\xff');
  must(create_with_superblock()->write_superblock(longest));
  for (const OpenMode mode : {OpenMode::kRead, OpenMode::kSnapshot, OpenMode::kWrite}) {
    const std::unique_ptr<Backend> backend = must(try_open(mode));
    EXPECT_EQ(must(backend->read_superblock()), longest);
    EXPECT_EQ(backend->segment_bytes(), kSegmentBytes);
  }
}

TEST_P(AnyBackend, AVolumeExistsFromItsFirstSuperblockAndIsNeverCreatedOver) {
  EXPECT_EQ(try_open(OpenMode::kWrite).code(), ENOENT);
  write(*create(), {0, 1});
  EXPECT_EQ(try_open(OpenMode::kRead).code(), ENOENT);
  create_with_superblock();
  EXPECT_EQ(try_open(std::nullopt).code(), EEXIST);
  EXPECT_EQ(must(must(try_open(OpenMode::kRead))->read_superblock()), "superblock");
}

TEST_P(AnyBackend, WhatWasWrittenCanBeReadAtEveryStage) {
  const std::unique_ptr<Backend> backend = create_with_superblock();
  write(*backend, {0, 1});
  EXPECT_TRUE(holds(*backend, {0, 1}));
  must(backend->seal({0, 1}));
  EXPECT_TRUE(holds(*backend, {0, 1}));
  must(backend->sync());
  EXPECT_TRUE(holds(*backend, {0, 1}));
}

TEST_P(AnyBackend, ManyThreadsReadAnyRangeOfWhatWasSynced) {
  store(*create_with_superblock(), {{0, 1}, {1, 2}, {2, 3}});
  const std::unique_ptr<Backend> backend = must(try_open(OpenMode::kRead));
  std::vector<std::jthread> readers;
  for (uint32_t seed = 0; seed < 6; ++seed) {
    readers.emplace_back([&, seed] {
      std::mt19937_64 random(seed);
      const SegmentId segment{seed % 3, seed % 3 + 1};
      const std::string whole = contents(segment);
      for (int i = 0; i < 50; ++i) {
        const uint64_t offset = random() % whole.size();
        std::string bytes(1 + random() % (whole.size() - offset) / (1 + i % 20), '?');
        ASSERT_TRUE(backend->read(segment, offset, bytes).ok());
        ASSERT_TRUE(bytes == whole.substr(offset, bytes.size()));
      }
    });
  }
}

TEST_P(AnyBackend, AReadBeyondWhatIsStoredFails) {
  store(*create_with_superblock(), {{0, 1}});
  const std::unique_ptr<Backend> backend = must(try_open(OpenMode::kWrite));
  std::string bytes(2, '?');
  EXPECT_EQ(backend->read({0, 1}, kSegmentBytes - 1, bytes).code(), EIO);
  EXPECT_EQ(backend->read({7, 8}, 0, bytes).code(), EIO);
}

TEST_P(AnyBackend, ASlotIsReusedUnderANewSerial) {
  const std::unique_ptr<Backend> backend = create_with_superblock();
  store(*backend, {{0, 1}});
  EXPECT_TRUE(holds(*backend, {0, 1}));
  must(backend->remove({0, 1}));
  store(*backend, {{0, 2}});
  EXPECT_TRUE(holds(*backend, {0, 2}));
}

TEST_P(AnyBackend, RemovesAllButWhatIsKept) {
  store(*create_with_superblock(), {{0, 1}, {1, 2}, {2, 3}, {3, 4}, {4, 5}});
  const std::vector<SegmentId> keep{{1, 2}, {3, 4}};
  std::unique_ptr<Backend> backend = must(try_open(OpenMode::kWrite));
  must(backend->remove_all_but(keep));
  backend->begin_closing();
  must(backend->sync());
  backend.reset();
  backend = must(try_open(OpenMode::kRead));
  for (uint32_t slot = 0; slot < 5; ++slot) {
    EXPECT_EQ(holds(*backend, {slot, slot + 1}), slot % 2 == 1) << slot;
  }
}

TEST_P(AnyBackend, HasOneWriterWithReadersOfSnapshotsBesideIt) {
  const std::unique_ptr<Backend> writer = create_with_superblock();
  EXPECT_EQ(try_open(OpenMode::kWrite).code(), EBUSY);
  const std::unique_ptr<Backend> reader = must(try_open(OpenMode::kSnapshot));
  store(*writer, {{0, 1}});
  must(writer->write_superblock("newer"));
  EXPECT_EQ(must(reader->read_superblock()), "newer");
  EXPECT_TRUE(holds(*reader, {0, 1}));
  EXPECT_FALSE(reader->write_superblock("forged").ok());
  EXPECT_FALSE(reader->write({1, 2}, 0, std::string(kSectorBytes, 'x')).ok());
}

INSTANTIATE_TEST_SUITE_P(, AnyBackend, testing::ValuesIn(kinds()),
                         [](const auto& kind) { return kind.param.name; });

}  // namespace
}  // namespace bigdir::test
