// A user's program, for a root that has nothing but libc.
// usage: reader FILE...    prints each, having copied it to FILE.copy and read it from there

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static ssize_t checked(ssize_t result, const char* path) {
  if (result >= 0) return result;
  perror(path);
  _exit(1);
}

static void* pump(void* descriptors) {
  const int* ends = descriptors;
  char bytes[4096];
  for (ssize_t size = 0; (size = checked(read(ends[0], bytes, sizeof bytes), "read")) > 0;) {
    checked(write(ends[1], bytes, (size_t)size), "write");
  }
  return NULL;
}

// With THREADS, the last file is read by another thread than that which opened it.
static void copy(const char* path, int to, int is_last) {
  int ends[] = {(int)checked(open(path, O_RDONLY), path), to};
#if THREADS
  pthread_t thread;
  if (is_last && pthread_create(&thread, NULL, pump, ends) == 0) pthread_join(thread, NULL);
#endif
  if (!is_last || !THREADS) pump(ends);
  checked(close(ends[0]), path);
}

int main(int count, char** words) {
  for (int i = 1; i < count; ++i) {
    char path[4096];
    snprintf(path, sizeof path, "%s.copy", words[i]);
    const int made = (int)checked(open(path, O_WRONLY | O_CREAT | O_EXCL, 0644), path);
    copy(words[i], made, i + 1 == count);
    checked(close(made), path);
    copy(path, STDOUT_FILENO, 0);
    checked(unlink(path), path);
  }
  return 0;
}
