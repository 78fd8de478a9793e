#pragma once

// Converts between Python's objects and the library's. All of this needs the GIL.

#include <absl/strings/escaping.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "bigdir/bigdir.h"
#include "gil.h"

namespace bigdir::python {

namespace py = pybind11;

template <class T>
using Class = py::class_<T, std::unique_ptr<T, DeleteWithoutGil>>;

// A path as os.fsencode would give it.
struct Path {
  std::string bytes;
};

inline py::object checked(PyObject* made) {
  if (made == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(made);
}

inline std::string encoded(py::handle path) {
  if (PyUnicode_CheckExact(path.ptr()) && PyUnicode_IS_COMPACT_ASCII(path.ptr())) {
    return {static_cast<const char*>(PyUnicode_DATA(path.ptr())),
            static_cast<size_t>(PyUnicode_GET_LENGTH(path.ptr()))};
  }
  PyObject* bytes = nullptr;
  if (unless_finalizing([&] { return PyUnicode_FSConverter(path.ptr(), &bytes); }) == 0)
    throw py::error_already_set();
  return py::reinterpret_steal<py::bytes>(bytes);
}

inline py::object decoded(std::string_view name) {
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

inline py::object bytes_of(std::string_view bytes) {
  return checked(PyBytes_FromStringAndSize(bytes.data(), static_cast<ssize_t>(bytes.size())));
}

inline std::vector<std::string> texts_of(const std::vector<Path>& paths) {
  std::vector<std::string> texts;
  for (const Path& path : paths) texts.push_back(path.bytes);
  return texts;
}

// From what bigdir._options.mount_options returns.
inline Options options_of(const std::vector<Path>& texts) {
  constexpr std::string_view kPassphrase = "passphrase_hex=";  // A key may hold any byte.
  Options options;
  for (const auto& [text] : texts) {
    if (text.starts_with(kPassphrase)) {
      options.passphrase = absl::HexStringToBytes(text.substr(kPassphrase.size()));
    } else {
      options.mount_options.push_back(text);
    }
  }
  return options;
}

// The type bits of a mode.
inline mode_t bits_of(std::filesystem::file_type type) {
  using enum std::filesystem::file_type;
  return type == regular ? S_IFREG : type == directory ? S_IFDIR : type == symlink ? S_IFLNK : 0;
}

// OSError picks its own subclass by the number. It is made here, since Python 3.10 would otherwise
// match an `except` against OSError itself.
inline void raise_os_error(const std::filesystem::filesystem_error& error) {
  std::string_view text = error.what();
  const std::string usual = error.code().message();
  text = text.substr(0, text.rfind(": " + usual));
  text.remove_prefix(std::min(text.find(": ") + 2, text.size()));
  const py::object raised =
      py::handle(PyExc_OSError)(error.code().value(), decoded(text == "bigdir" ? usual : text),
                                decoded(error.path1().native()));
  PyErr_SetObject(py::type::handle_of(raised).ptr(), raised.ptr());
}

void define_dataset(py::module_& module);

}  // namespace bigdir::python

template <>
struct pybind11::detail::type_caster<bigdir::python::Path> {
  PYBIND11_TYPE_CASTER(bigdir::python::Path, const_name("os.PathLike"));

  bool load(handle source, bool /*convert*/) {
    value.bytes = bigdir::python::encoded(source);
    return true;
  }
};
