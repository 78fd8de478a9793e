// Writes some files to a volume, lists them, and reads them back.

#include <bigdir/bigdir.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: notes VOLUME\n";
    return 2;
  }
  bigdir::Volume volume(argv[1], bigdir::Mode::kCreate);
  volume.make_directories("notes");
  const bigdir::FileContents notes[] = {{"notes/monday", "rain"}, {"notes/tuesday", "sun"}};
  volume.write_many(notes);

  for (const bigdir::DirEntry& entry : volume.list("notes")) {
    std::cout << entry.name << ": " << volume.read("notes/" + entry.name) << '\n';
  }
  volume.close();
} catch (const std::filesystem::filesystem_error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
