#include <bigdir/dataset.h>
#include <fcntl.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <map>
#include <random>
#include <thread>

#include "client/lib/epoch_order.h"
#include "client/lib/errors.h"
#include "support/scratch_dir.h"

namespace bigdir::test {
namespace {

using Files = std::map<std::string, std::string>;

std::vector<uint64_t> order_of(uint64_t samples, uint64_t bytes, const LoaderOptions& options) {
  const EpochOrder order(samples, bytes, options);
  std::vector<uint64_t> all;
  for (uint64_t window = 0; !order.ranges(window).empty(); ++window) {
    std::vector<uint64_t> stored;
    for (const auto [first, count] : order.ranges(window)) {
      for (uint64_t i = 0; i < count; ++i) stored.push_back(first + i);
    }
    for (const uint32_t place : order.places(window)) all.push_back(stored.at(place));
  }
  EXPECT_EQ(all.size(), order.size());
  return all;
}

TEST(EpochOrder, GivesEachSampleToExactlyOneWorker) {
  std::mt19937_64 random(1);
  for (uint64_t trial = 0; trial < 100; ++trial) {
    const uint64_t samples = random() % (trial % 2 == 0 ? 20 : 3000);
    const uint64_t bytes = random() % 300'000;
    LoaderOptions options{.shuffle = trial % 5 != 0,
                          .seed = trial,
                          .ranks = 1 + random() % 4,
                          .drop_last = trial % 3 == 0,
                          .batch_size = 1 + random() % 9};
    std::vector<int> times(samples);
    for (; options.rank < options.ranks; ++options.rank) {
      options.workers = 1 + random() % 4;
      options.window_bytes = random() % 50'000'000;
      uint64_t share = 0;
      uint64_t batches = 0;
      for (options.worker = 0; options.worker < options.workers; ++options.worker) {
        const std::vector<uint64_t> order = order_of(samples, bytes, options);
        for (const uint64_t index : order) ++times.at(index);
        share += order.size();
        batches += (order.size() + options.batch_size - 1) / options.batch_size;
      }
      const bool has_more = !options.drop_last && options.rank < samples % options.ranks;
      EXPECT_EQ(share, samples / options.ranks + (has_more ? 1 : 0));
      EXPECT_EQ(batches, (share + options.batch_size - 1) / options.batch_size);
    }
    const uint64_t dropped = options.drop_last ? samples % options.ranks : 0;
    EXPECT_EQ(std::ranges::count(times, 1), samples - dropped) << trial;
    EXPECT_EQ(std::ranges::count(times, 0), dropped) << trial;
  }
}

TEST(EpochOrder, DrawsEachWindowEvenlyFromClassesThatAreStoredInTurn) {
  const std::vector<uint64_t> order = order_of(100'000, 10'000, {.seed = 7, .rank = 1, .ranks = 2});
  std::array<int, 10> classes{};
  for (size_t i = 0; i < 5000; ++i) ++classes.at(order[i] / 10'000);
  for (const int count : classes) EXPECT_NEAR(count, 500, 125);
}

// A job that resumes after an upgrade depends on it.
TEST(EpochOrder, FollowsFromSeedAndEpochAlone) {
  const std::vector<uint64_t> order = order_of(10, 1000, {.seed = 1, .epoch = 2});
  EXPECT_EQ(order, (std::vector<uint64_t>{3, 4, 2, 0, 7, 5, 9, 8, 6, 1}));
  EXPECT_NE(order, order_of(10, 1000, {.seed = 2, .epoch = 1}));
  EXPECT_NE(order, order_of(10, 1000, {.seed = 1, .epoch = 3}));
}

class Samples : public testing::Test {
 protected:
  void write(const std::string& path, size_t size = 0) {
    std::string& bytes = files[path] = path;
    for (size_t i = 0; bytes.size() < size; ++i) bytes += std::to_string(i) + std::string(200, '.');
    volume.write(path, bytes);
  }

  // Checks that every way of reading gives `files`.
  void expect_files(const Dataset& dataset) {
    ASSERT_EQ(dataset.size(), files.size());
    std::vector<uint64_t> indices;
    Files by_index;
    for (uint64_t i = dataset.size(); i-- > 0; indices.push_back(i)) {
      const Sample sample = dataset.read(i);
      by_index[sample.path] = sample.bytes;
    }
    EXPECT_TRUE(by_index == files);
    const std::vector<Sample> backwards = dataset.read_many(indices);

    Files loaded;
    Loader loader(dataset, {.window_bytes = 300'000});
    while (const SampleView* sample = loader.next()) {
      EXPECT_EQ(sample->path, backwards[dataset.size() - 1 - sample->index].path);
      EXPECT_TRUE(loaded.emplace(sample->path, sample->bytes).second);
    }
    EXPECT_TRUE(loaded == files);
  }

  const ScratchDir scratch;
  Volume volume{"v.bigdir", Mode::kCreate};
  Files files;
};

TEST_F(Samples, OfManyPagesAreWholeWithHolesAndExtents) {
  for (const bool compress : {false, true}) {
    files.clear();
    const std::string location = compress ? "packed.bigdir" : "plain.bigdir";
    volume = Volume(location, Mode::kCreate, {.compress = compress});
    for (size_t size = 4000; size < 80'000; size += 4096) write(std::to_string(size), size);
    volume.open("sparse", O_WRONLY | O_CREAT).write(10'000, "end");
    files["sparse"] = std::string(10'000, '\0') + "end";
    volume.close();
    expect_files(Dataset(location, ""));
  }
}

TEST_F(Samples, AreAllTheFilesOfATreeWithGapsAndLinks) {
  for (const char* directory : {"d/packed/empty", "d/gaps"}) volume.make_directories(directory);
  for (size_t i = 0; i < 400; ++i) {
    write("d/packed/" + std::to_string(i), i * 20);
    write("d/gaps/" + std::to_string(i));
    if (i % 150 == 0) volume.make_directory("d/packed/sub" + std::to_string(i));
  }
  for (size_t i = 0; i < 400; i += i == 180 ? 100 : 3) {
    volume.remove("d/gaps/" + std::to_string(i));
    files.erase("d/gaps/" + std::to_string(i));
  }
  write("d/packed/sub150/large", 5'000'000);
  volume.write("d/nothing", files["d/nothing"]);
  volume.write("outside", files["d/link"] = "beyond");
  volume.make_symlink("../outside", "d/link");
  volume.close();

  const Dataset dataset("v.bigdir", "d");
  expect_files(dataset);
  EXPECT_ERRNO(ERANGE, dataset.read(dataset.size()));
  std::erase_if(
      files, [](const auto& file) { return !file.first.ends_with('7') && file.first != "d/link"; });
  expect_files(Dataset("v.bigdir", "d/", {.patterns = {"*7", "li?k"}}));
  EXPECT_EQ(Loader(Dataset("v.bigdir", "d/packed/empty")).next(), nullptr);
  EXPECT_ERRNO(ENOTDIR, Dataset("v.bigdir", "outside"));
}

TEST_F(Samples, ResumeAtAnyPosition) {
  for (size_t i = 0; i < 300; ++i) write(std::to_string(i));
  volume.close();
  const Dataset dataset("v.bigdir");
  const auto rest = [&](uint64_t start) {
    std::vector<uint64_t> indices;
    Loader loader(dataset, {.seed = 3, .window_bytes = 4000, .start = start});
    while (const SampleView* sample = loader.next()) indices.push_back(sample->index);
    EXPECT_EQ(loader.position(), loader.size());
    return indices;
  };
  const std::vector<uint64_t> all = rest(0);
  for (const int start : {1, 29, 30, 31, 155, 299, 300}) {
    EXPECT_EQ(rest(start), std::vector(all.begin() + start, all.end()));
  }
  EXPECT_ERRNO(EINVAL, rest(301));
  EXPECT_ERRNO(EINVAL, Loader(dataset, {.rank = 1}));
  EXPECT_ERRNO(EINVAL, Loader(dataset, {.batch_size = 0}));
}

TEST_F(Samples, GoOnPastOneThatFails) {
  write("a");
  volume.make_symlink("missing", "b");
  write("c");
  volume.close();
  Dataset dataset("v.bigdir");
  Loader loader(dataset, {.shuffle = false});
  EXPECT_EQ(loader.next()->bytes, "a");
  EXPECT_ERRNO(ENOENT, loader.next());
  EXPECT_EQ(loader.next()->bytes, "c");
  dataset.close();
  EXPECT_ERRNO(EBADF, dataset.read(0));
}

TEST_F(Samples, AreReadByManyThreads) {
  for (size_t i = 0; i < 300; ++i) write(std::to_string(i));
  volume.close();
  const Dataset dataset("v.bigdir");
  const auto read_all = [&] {
    for (uint64_t i = 0; i < 300; ++i) EXPECT_EQ(dataset.read(i).bytes, std::to_string(i));
  };
  const std::jthread other(read_all);
  const Loader abandoned(dataset);
  read_all();
}

}  // namespace
}  // namespace bigdir::test
