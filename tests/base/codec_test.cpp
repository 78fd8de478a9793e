#include "base/codec.h"

#include <gtest/gtest.h>

#include <string>

namespace bigdir {
namespace {

TEST(Decoder, ReadsNumbersOfEveryLengthWhateverFollows) {
  for (int bits = 0; bits < 64; ++bits) {
    for (const uint64_t value : {uint64_t{1} << bits, 0xd6e8feb86659fd93 >> bits}) {
      Encoder<kMaxNumberBytes> out;
      out.number(value);
      for (size_t after = 0; after < 9; ++after) {
        const std::string stored = std::string(out.view()) + std::string(after, '\xff');
        Decoder in(stored);
        ASSERT_EQ(in.number(), value);
        ASSERT_EQ(in.remaining(), after);
        Decoder narrow(stored);
        narrow.number<uint32_t>();
        ASSERT_EQ(narrow.ok(), value <= UINT32_MAX);
      }
      Decoder cut(out.view().substr(0, out.size() - 1));
      cut.number();
      ASSERT_FALSE(cut.ok());
    }
  }
}

}  // namespace
}  // namespace bigdir
