// The C++ library as bigdir._native. Arguments are converted with the GIL, and the work is done
// without it. What is easier to say in Python is said in the package around this.

#include "arguments.h"
#include "base/lifetime.h"
#include "client/lib/exit.h"
#include "client/lib/stream.h"

namespace {

using namespace bigdir::python;

// The fields of os.stat_result, in its order.
py::tuple stat_fields(const struct stat& status) {
  const auto nanoseconds = [](const timespec& time) {
    return py::int_(time.tv_sec) * py::int_(1'000'000'000) + py::int_(time.tv_nsec);
  };
  const auto seconds = [](const timespec& time) {
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
  };
  return py::make_tuple(
      status.st_mode, status.st_ino, status.st_dev, status.st_nlink, status.st_uid, status.st_gid,
      status.st_size, status.st_atim.tv_sec, status.st_mtim.tv_sec, status.st_ctim.tv_sec,
      seconds(status.st_atim), seconds(status.st_mtim), seconds(status.st_ctim),
      nanoseconds(status.st_atim), nanoseconds(status.st_mtim), nanoseconds(status.st_ctim),
      status.st_blksize, status.st_blocks, status.st_rdev);
}

struct SpareStrings {
  std::vector<std::string> strings;
};

py::list read_many(const bigdir::Volume& volume, py::handle paths) {
  if (PyUnicode_Check(paths.ptr()) || PyBytes_Check(paths.ptr())) {
    throw py::type_error("read_many takes several paths, not one");
  }
  // A slice's contents are still in the processor's cache when they are copied for Python.
  constexpr size_t kPathsPerSlice = 256;
  py::list all;
  std::vector<std::string> slice;
  const auto read_slice = [&] {
    constexpr size_t kMaxKeptBytes = 4096;
    // Taken out, since a handler or a finalizer may read on this thread meanwhile.
    bigdir::ThreadScratch<SpareStrings> spare;
    std::vector<std::string> contents = std::exchange(spare->strings, {});
    without_gil([&] { volume.read_many(slice, contents); });
    for (std::string& bytes : contents) {
      all.append(bytes_of(bytes));
      if (bytes.capacity() > kMaxKeptBytes) std::string().swap(bytes);
    }
    spare->strings = std::move(contents);
    slice.clear();
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  };
  const py::object rest = checked(unless_finalizing([&] { return PyObject_GetIter(paths.ptr()); }));
  while (const auto path = py::reinterpret_steal<py::object>(
             unless_finalizing([&] { return PyIter_Next(rest.ptr()); }))) {
    slice.push_back(encoded(path));
    if (slice.size() == kPathsPerSlice) read_slice();
  }
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  if (!slice.empty() || all.empty()) read_slice();  // Even no paths must find a closed volume.
  return all;
}

void write_many(bigdir::Volume& volume, const py::list& pairs) {
  std::vector<std::pair<std::string, Buffer>> buffers;
  for (const py::handle item : pairs) {
    const py::tuple pair(py::reinterpret_borrow<py::object>(item));
    if (pair.size() != 2) throw py::type_error("write_many takes pairs of a path and bytes");
    buffers.emplace_back(encoded(pair[0]), Buffer(pair[1]));
  }
  std::vector<bigdir::FileContents> files;
  for (const auto& [path, bytes] : buffers) files.push_back({path, bytes.text()});
  without_gil([&] { volume.write_many(files); });
}

// Up to some hundreds of (name, type, inode). Empty at the end.
py::list next_entries(bigdir::Directory& listing) {
  constexpr size_t kEntriesPerCall = 256;
  std::vector<bigdir::DirEntry> entries;
  without_gil([&] {
    for (const bigdir::DirEntry& entry : listing) {
      entries.push_back(entry);
      if (entries.size() == kEntriesPerCall) break;
    }
  });
  py::list all;
  for (const auto& [name, type, inode] : entries) {
    all.append(py::make_tuple(decoded(name), bits_of(type), inode));
  }
  return all;
}

void define_stream(py::module_& module) {
  using bigdir::Stream;
  Class<Stream>(module, "Stream")
      .def(py::init([](const bigdir::Volume& volume, const Path& path, int flags) {
        using Made = Class<Stream>::holder_type;
        return without_gil([&] { return Made(Stream::open(volume, path.bytes, flags).release()); });
      }))
      .def("read",
           [](Stream& stream, py::handle into) {
             const Buffer buffer(into, PyBUF_WRITABLE);
             return without_gil([&] { return stream.read(buffer.span()); });
           })
      .def("write",
           [](Stream& stream, py::handle bytes) {
             const Buffer buffer(bytes);
             std::string_view rest = buffer.text();
             if (!stream.try_write(rest)) without_gil([&] { stream.write(rest); });
             return buffer.text().size();
           })
      .def("seek",
           [](Stream& stream, int64_t offset, int whence) {
             return without_gil([&] { return stream.seek(offset, whence); });
           })
      .def("truncate",
           [](Stream& stream, uint64_t size) { without_gil([&] { stream.truncate(size); }); })
      .def("size", [](Stream& stream) { return without_gil([&] { return stream.size(); }); })
      .def("flush",
           [](Stream& stream, bool is_last) { without_gil([&] { stream.flush(is_last); }); });
}

Class<bigdir::Volume>::holder_type open_volume(const Path& location, bool writable, bool create,
                                               bool compress, std::optional<mode_t> umask,
                                               const std::vector<Path>& mount_options) {
  using enum bigdir::Mode;
  const bigdir::Mode mode = create ? kCreate : writable ? kWrite : kRead;
  bigdir::Options options = options_of(mount_options);
  options.compress = compress;
  options.umask = umask;
  using Made = Class<bigdir::Volume>::holder_type;
  return without_gil([&] { return Made(new bigdir::Volume(location.bytes, mode, options)); });
}

// A method that takes a path, and whatever `defaults` add.
template <class Method, class... Default>
auto on_path(Method method, Default... defaults) {
  return [=](bigdir::Volume& volume, const Path& path) {
    return without_gil([&] { return (volume.*method)(path.bytes, defaults...); });
  };
}

template <class Method>
auto on_two_paths(Method method) {
  return [=](bigdir::Volume& volume, const Path& first, const Path& second) {
    without_gil([&] { (volume.*method)(first.bytes, second.bytes); });
  };
}

bigdir::Link link_of(bool follows) {
  return follows ? bigdir::Link::kFollow : bigdir::Link::kNoFollow;
}

void define_attributes(Class<bigdir::Volume>& type) {
  using bigdir::Volume;
  using Moment = std::pair<time_t, long>;
  type.def("set_attributes",
           [](Volume& volume, const Path& path, bool follows, std::optional<mode_t> mode,
              std::optional<std::pair<uid_t, gid_t>> ids,
              std::optional<std::pair<Moment, Moment>> times) {
             bigdir::Attributes attributes{.mode = mode};
             if (ids) std::tie(attributes.owner, attributes.group) = *ids;
             if (times) {
               attributes.accessed = {times->first.first, times->first.second};
               attributes.modified = {times->second.first, times->second.second};
             }
             without_gil([&] { volume.set_attributes(path.bytes, attributes, link_of(follows)); });
           })
      .def("get_xattr",
           [](const Volume& volume, const Path& path, const Path& name, bool follows) {
             return bytes_of(without_gil(
                 [&] { return volume.get_xattr(path.bytes, name.bytes, link_of(follows)); }));
           })
      .def("list_xattrs",
           [](const Volume& volume, const Path& path, bool follows) {
             py::list names;
             for (const std::string& name :
                  without_gil([&] { return volume.list_xattrs(path.bytes, link_of(follows)); })) {
               names.append(decoded(name));
             }
             return names;
           })
      .def("set_xattr",
           [](Volume& volume, const Path& path, const Path& name, py::handle value, int flags,
              bool follows) {
             const Buffer buffer(value);
             without_gil([&] {
               volume.set_xattr(path.bytes, name.bytes, buffer.text(), flags, link_of(follows));
             });
           })
      .def("remove_xattr", [](Volume& volume, const Path& path, const Path& name, bool follows) {
        without_gil([&] { volume.remove_xattr(path.bytes, name.bytes, link_of(follows)); });
      });
}

void define_trees(Class<bigdir::Volume>& type) {
  using bigdir::Volume;
  type.def("import_from",
           [](Volume& volume, const Path& source, const Path& path, bool updates, bool deletes,
              bool unpacks, const std::vector<Path>& exclude) {
             const bigdir::ImportOptions options{updates, deletes, unpacks, texts_of(exclude)};
             without_gil([&] { volume.import_from(source.bytes, path.bytes, options); });
           })
      .def("export_to",
           [](const Volume& volume, const Path& destination, const Path& path,
              const std::vector<Path>& exclude) {
             without_gil(
                 [&] { volume.export_to(destination.bytes, path.bytes, texts_of(exclude)); });
           })
      .def("create_snapshot", on_path(&Volume::create_snapshot))
      .def("remove_snapshot", on_path(&Volume::remove_snapshot))
      .def("snapshots",
           [](const Volume& volume) {
             py::list all;
             for (const auto& [name, created] : without_gil([&] { return volume.snapshots(); })) {
               all.append(py::make_tuple(name, std::chrono::system_clock::to_time_t(created)));
             }
             return all;
           })
      .def("diff", [](const Volume& volume, const std::string& from,
                      const std::optional<std::string>& to) {
        py::list all;
        for (const bigdir::Difference& one : without_gil([&] { return volume.diff(from, to); })) {
          all.append(py::make_tuple(static_cast<char>(one.kind), decoded(one.path),
                                    decoded(one.new_path), bits_of(one.type)));
        }
        return all;
      });
}

void define_clones(py::module_& module) {
  using bigdir::Volume;
  const auto on_two_volumes = [](auto function) {
    return [=](const Path& volume, const Path& clone, const std::vector<Path>& mount_options) {
      without_gil([&] { function(volume.bytes, clone.bytes, options_of(mount_options)); });
    };
  };
  module.def("clone", on_two_volumes(&Volume::clone));
  module.def("release_clone", on_two_volumes(&Volume::release_clone));
  module.def("merge", [](const Path& clone, const Path& volume, uint8_t winner, bool deletes,
                         const std::vector<Path>& mount_options) {
    const bigdir::MergeResult result = without_gil([&] {
      return Volume::merge(clone.bytes, volume.bytes, bigdir::Winner{winner}, deletes,
                           options_of(mount_options));
    });
    py::list conflicts;
    for (const std::string& path : result.conflicts) conflicts.append(decoded(path));
    return py::make_tuple(result.is_applied, result.changes, result.conflict_count, conflicts);
  });
}

void define_volume(py::module_& module) {
  using bigdir::Volume;
  Class<Volume> type(module, "Volume");
  define_attributes(type);
  define_trees(type);
  type.def(py::init(&open_volume))
      .def("read_bytes",
           [](const Volume& volume, const Path& path) {
             return py::bytes(without_gil([&] { return volume.read(path.bytes); }));
           })
      .def("read_many", read_many)
      .def("write_bytes",
           [](Volume& volume, const Path& path, py::handle data) {
             const Buffer buffer(data);
             without_gil([&] { volume.write(path.bytes, buffer.text()); });
           })
      .def("write_many", write_many)
      .def("stat",
           [](const Volume& volume, const Path& path, bool follows) {
             return stat_fields(without_gil(
                 [&] { return follows ? volume.stat(path.bytes) : volume.lstat(path.bytes); }));
           })
      .def("exists",
           [](const Volume& volume, const Path& path, bool follows) {
             return without_gil([&] { return volume.exists(path.bytes, link_of(follows)); });
           })
      .def("read_link",
           [](const Volume& volume, const Path& path) {
             return decoded(without_gil([&] { return volume.read_link(path.bytes); }));
           })
      .def("rename", on_two_paths(&Volume::rename))
      .def("make_symlink", on_two_paths(&Volume::make_symlink))
      .def("make_hard_link", on_two_paths(&Volume::make_hard_link))
      .def("open_directory", on_path(&Volume::list))
      .def("count", on_path(&Volume::count))
      .def("make_directory", on_path(&Volume::make_directory, mode_t{ACCESSPERMS}))
      .def("make_directories", on_path(&Volume::make_directories))
      .def("remove", on_path(&Volume::remove))
      .def("remove_tree", on_path(&Volume::remove_tree))
      .def("sync", [](Volume& volume) { without_gil([&] { volume.sync(); }); })
      .def("close", [](Volume& volume) { without_gil([&] { volume.close(); }); });
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const std::filesystem::filesystem_error& error) {
      raise_os_error(error);
    }
  });

  Class<bigdir::Directory>(module, "Directory").def("next_entries", next_entries);
  define_volume(module);
  define_stream(module);
  define_dataset(module);
  define_clones(module);
  module.def("close_all", [] { without_gil(bigdir::close_all_at_exit); });
  module.def("exit_status_for", bigdir::exit_status_for);
  // After a KeyboardInterrupt, Python ends by a signal, which runs no exit handlers of C's.
  Py_AtExit(bigdir::close_all_at_exit);
}
