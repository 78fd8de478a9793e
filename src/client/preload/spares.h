#pragma once

#include <cstdint>

// A *spare* is a placeholder that the program has closed and the kernel has not. The next open
// takes it over, which saves two system calls. Only a lone thread has any, and they are closed
// before any call that could tell.
namespace bigdir::preload {

// `anchor` is a File's. False if there are enough.
bool keep_as_spare(int fd, uint32_t anchor);
// One of that anchor, under the number that the kernel would choose. Otherwise -1, and none is
// left.
int take_spare(uint32_t anchor);
bool is_spare(int fd);
bool has_spares();
void close_spares();

// Closes it in the kernel, and notes that.
void close_placeholder(int fd);
// What the kernel has done with a number. These need no lock.
void note_allocated(int fd);
void note_closed(int fd);

}  // namespace bigdir::preload
