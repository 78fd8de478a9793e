#pragma once

#include <clocale>

namespace bigdir::ops {

enum class Charset : bool { kBytes, kUtf8 };

// Sets this thread's character set for a while, so that no result depends on the user's locale.
class ThreadLocale {
 public:
  explicit ThreadLocale(Charset charset) : before_(::uselocale(locale_for(charset))) {}
  ~ThreadLocale() { ::uselocale(before_); }
  ThreadLocale(const ThreadLocale&) = delete;
  ThreadLocale& operator=(const ThreadLocale&) = delete;

 private:
  // Null, which changes nothing, on a system without it.
  static locale_t locale_for(Charset charset) {
    static const locale_t bytes = ::newlocale(LC_ALL_MASK, "C", nullptr);
    static const locale_t utf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return charset == Charset::kUtf8 ? utf8 : bytes;
  }

  const locale_t before_;
};

}  // namespace bigdir::ops
