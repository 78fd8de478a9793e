// The C++ library as bigdir._native. Arguments are converted with the GIL, and the work is done
// without it. What is easier to say in Python is said in the package around this.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "base/lifetime.h"
#include "bigdir/bigdir.h"
#include "client/lib/exit.h"
#include "client/lib/stream.h"
#include "gil.h"

namespace py = pybind11;

namespace {

using bigdir::python::unless_finalizing;
using bigdir::python::without_gil;

template <class T>
using Class = py::class_<T, std::unique_ptr<T, bigdir::python::DeleteWithoutGil>>;

// A path as os.fsencode would give it.
struct Path {
  std::string bytes;
};

py::object checked(PyObject* made) {
  if (made == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(made);
}

std::string encoded(py::handle path) {
  if (PyUnicode_CheckExact(path.ptr()) && PyUnicode_IS_COMPACT_ASCII(path.ptr())) {
    return {static_cast<const char*>(PyUnicode_DATA(path.ptr())),
            static_cast<size_t>(PyUnicode_GET_LENGTH(path.ptr()))};
  }
  PyObject* bytes = nullptr;
  if (unless_finalizing([&] { return PyUnicode_FSConverter(path.ptr(), &bytes); }) == 0)
    throw py::error_already_set();
  return py::reinterpret_steal<py::bytes>(bytes);
}

py::object decoded(std::string_view name) {
  return checked(PyUnicode_DecodeFSDefaultAndSize(name.data(), static_cast<ssize_t>(name.size())));
}

// The bytes of an object, which cannot move while this exists.
class Buffer {
 public:
  explicit Buffer(py::handle object, int flags = PyBUF_SIMPLE) {
    if (PyObject_GetBuffer(object.ptr(), &view_, flags) != 0) throw py::error_already_set();
  }
  Buffer(Buffer&& other) noexcept : view_(std::exchange(other.view_, {})) {}
  ~Buffer() { PyBuffer_Release(&view_); }

  std::span<char> span() const {
    return {static_cast<char*>(view_.buf), static_cast<size_t>(view_.len)};
  }
  std::string_view text() const { return {span().data(), span().size()}; }

 private:
  Py_buffer view_{};
};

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

// OSError picks its own subclass by the number.
void raise_os_error(const std::filesystem::filesystem_error& error) {
  std::string_view text = error.what();
  const std::string usual = error.code().message();
  text = text.substr(0, text.rfind(": " + usual));
  text.remove_prefix(std::min(text.find(": ") + 2, text.size()));
  const py::tuple arguments =
      py::make_tuple(error.code().value(), decoded(text == "bigdir" ? usual : text),
                     decoded(error.path1().native()));
  PyErr_SetObject(PyExc_OSError, arguments.ptr());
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
      all.append(
          checked(PyBytes_FromStringAndSize(bytes.data(), static_cast<ssize_t>(bytes.size()))));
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
    using enum std::filesystem::file_type;
    const mode_t bits = type == regular     ? S_IFREG
                        : type == directory ? S_IFDIR
                        : type == symlink   ? S_IFLNK
                                            : 0;
    all.append(py::make_tuple(decoded(name), bits, inode));
  }
  return all;
}

}  // namespace

template <>
struct pybind11::detail::type_caster<Path> {
  PYBIND11_TYPE_CASTER(Path, const_name("os.PathLike"));

  bool load(handle source, bool /*convert*/) {
    value.bytes = encoded(source);
    return true;
  }
};

namespace {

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
                                               uint64_t memory, bool compress,
                                               std::optional<double> timeout,
                                               std::optional<std::string> snapshot,
                                               std::optional<mode_t> umask) {
  using enum bigdir::Mode;
  const bigdir::Mode mode = create ? kCreate : writable ? kWrite : kRead;
  const bigdir::Options options{.memory_bytes = memory,
                                .compress = compress,
                                .timeout = std::optional<std::chrono::duration<double>>(timeout),
                                .snapshot = std::move(snapshot),
                                .umask = umask};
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

void define_volume(py::module_& module) {
  using bigdir::Volume;
  Class<Volume>(module, "Volume")
      .def(py::init(&open_volume))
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
      .def("rename",
           [](Volume& volume, const Path& from, const Path& to) {
             without_gil([&] { volume.rename(from.bytes, to.bytes); });
           })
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
  module.def("close_all", [] { without_gil(bigdir::close_all_at_exit); });
  module.def("exit_status_for", bigdir::exit_status_for);
  // After a KeyboardInterrupt, Python ends by a signal, which runs no exit handlers of C's.
  Py_AtExit(bigdir::close_all_at_exit);
}
