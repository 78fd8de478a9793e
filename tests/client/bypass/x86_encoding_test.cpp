#include "client/preload/plan/x86_encoding.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstdio>
#include <memory>

#include "client/preload/plan/disassembly.h"
#include "client/preload/plan/libc_image.h"

namespace bigdir::preload {
namespace {

std::string code_from(std::string hex) {
  std::erase(hex, ' ');
  std::string code;
  for (size_t at = 0; at < hex.size(); at += 2) {
    code += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
  }
  return code;
}

TEST(X86Encoding, AgreesWithObjdumpOnAllOfLibc) {
  Dl_info libc{};
  ASSERT_NE(::dladdr(LibcImage::find().value().base, &libc), 0);
  const std::string command = fmt::format("objdump -d --insn-width=15 '{}'", libc.dli_fname);
  const std::unique_ptr<FILE, int (*)(FILE*)> listing(::popen(command.c_str(), "r"), ::pclose);
  size_t compared = 0;
  for (std::array<char, 512> buffer{}; std::fgets(buffer.data(), buffer.size(), listing.get());) {
    const std::string line = buffer.data();
    const size_t bytes_at = line.find(":\t");
    if (bytes_at == std::string::npos) continue;
    const size_t text_at = line.find('\t', bytes_at + 2);
    const std::string code = code_from(line.substr(bytes_at + 2, text_at - bytes_at - 2));
    if (code[0] == '\x9b') continue;  // It takes FWAIT for part of the next instruction.

    const std::optional<Encoding> decoded = Encoding::decode(code + "more code");
    ASSERT_TRUE(decoded && decoded->length == code.size()) << line;
    ASSERT_EQ(decoded->rip_distance_at != 0, line.find("(%rip)") != std::string::npos) << line;
    ASSERT_FALSE(Encoding::decode(code.substr(0, code.size() - 1))) << line;
    if (decoded->is_relative_jump) {
      const int64_t target = std::stol(line, nullptr, 16) + decoded->length + decoded->immediate;
      ASSERT_NE(line.find(fmt::format(" {:x} <", target)), std::string::npos) << line;
    }
    ++compared;
  }
  EXPECT_GT(compared, 100'000);
}

TEST(X86Encoding, KnowsTheRarerLengths) {
  for (const char* hex : {
           "66 b8 3412",                 // mov $0x1234, %ax
           "48 b8 0102030405060708",     // movabs $..., %rax
           "a1 0102030405060708",        // movabs ADDRESS, %eax
           "66 f7 00 3412",              // testw $0x1234, (%rax)
           "8b 04 25 10000000",          // mov 0x10, %eax
           "66 0f 3a 0f c1 08",          // palignr $8, %xmm1, %xmm0
           "c5 f8 77",                   // vzeroupper
           "62 f3 7d 28 3f 44 24 01 00"  // vpcmpeqb 0x20(%rsp), %ymm0, %k0
       }) {
    const std::string code = code_from(hex);
    EXPECT_EQ(Encoding::decode(code + "more code").value().length, code.size()) << hex;
  }
  EXPECT_FALSE(Encoding::decode(""));
  EXPECT_FALSE(Encoding::decode(std::string(15, '\x66') + "\x90"));
}

TEST(Disassembly, KnowsASystemCallsNumberOnlyIfNothingMayHaveChangedIt) {
  const auto number_after = [](const std::string& hex) {
    const std::string image = code_from("90 b8 27000000" + hex + "0f05");
    const Disassembly code(image, std::array{0U}, image.size());
    return code.rax_before(code.code.size() - 1);
  };
  // mov %eax, %edi; mov $1, %r8d; xor %r8d, %r8d; mov %rbx, (%rax); pop %r8; test %eax, %eax
  for (const char* hex : {"", "89c7", "41b8 01000000", "4531c0", "488918", "4158", "85c0"}) {
    EXPECT_EQ(number_after(hex), 0x27) << hex;
  }
  EXPECT_EQ(number_after("48c7c0 0f000000"), 15);
  // mov to eax, al, ah and ax; add, pop, xchg, cdqe, mul, cmpxchg, sete, movd and cmov
  for (const char* hex : {"89d8", "8bc3", "b001", "b401", "88dc", "66b8 0100", "0401", "83c001",
                          "58", "93", "4898", "f7e3", "0fb11f", "0f94c0", "660f7ec0", "0f44c3"}) {
    EXPECT_EQ(number_after(hex), std::nullopt) << hex;
  }
}

TEST(Disassembly, TakesNoConstantBeforeOrAfterTheCodeForASystemCall) {
  const std::string image = code_from(
      "0f05 0000"
      "90 0f05 c3"
      "0f05");
  std::vector<uint32_t> found;
  for (const Disassembly code(image, std::array{4U}, 8); const Instruction& one : code.code) {
    if (one.kind == Instruction::Kind::kSyscall) found.push_back(one.offset);
  }
  EXPECT_EQ(found, std::vector<uint32_t>{5});
}

}  // namespace
}  // namespace bigdir::preload
