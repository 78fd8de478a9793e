// greet NAME: writes a line to its output, and another to the end of the file NAME. It is built in
// ways that no preloaded library can enter.

#include <fcntl.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const int file = open(argv[1], O_WRONLY | O_APPEND);
  return write(file, "named\n", 6) == 6 && write(STDOUT_FILENO, "inherited\n", 10) == 10 ? 0 : 1;
}
