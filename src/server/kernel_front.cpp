#include "server/kernel_front.h"

namespace bigdir::server {

void KernelFront::write_back() {
  if (context_.gathers_writes()) context_.dirty_pages.collect_all(context_.kernel_inodes);
}

void KernelFront::name_changed(Ino dir, std::string_view name) {
  if (!is_held(dir)) return;
  if (dir != changed_dir_) leave_directory();
  changed_dir_ = dir;
  notifier_.release_name(dir, name);
}

void KernelFront::inode_changed(Ino ino) {
  if (is_held(ino)) notifier_.drop_contents(ino);
}

void KernelFront::settle() {
  leave_directory();
  notifier_.flush_names();
}

bool KernelFront::is_held(Ino ino) const {
  return ino == kRootIno || context_.kernel_inodes.contains(ino);
}

void KernelFront::leave_directory() {
  if (changed_dir_ != kNoIno) notifier_.drop_attributes(std::exchange(changed_dir_, kNoIno));
}

}  // namespace bigdir::server
