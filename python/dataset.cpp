// Data sets and their loaders. A sample is a tuple of its path and its bytes.

#include "bigdir/dataset.h"

#include <absl/cleanup/cleanup.h>

#include "arguments.h"
#include "base/lifetime.h"

namespace bigdir::python {
namespace {

py::object tuple_of(std::string_view path, std::string_view bytes) {
  return checked(PyTuple_Pack(2, decoded(path).ptr(), bytes_of(bytes).ptr()));
}

// As a sequence takes it: negative from the end.
uint64_t index_in(const Dataset& dataset, py::handle number) {
  ssize_t index = PyNumber_AsSsize_t(number.ptr(), PyExc_IndexError);
  if (index == -1 && PyErr_Occurred() != nullptr) throw py::error_already_set();
  const auto size = static_cast<ssize_t>(dataset.size());
  if (index < 0) index += size;
  if (index < 0 || index >= size) throw py::index_error("data set index out of range");
  return index;
}

struct SpareSample {
  Sample sample;
};

py::object read_sample(const Dataset& dataset, py::handle number) {
  constexpr size_t kMaxKeptBytes = 1 << 20;
  const uint64_t index = index_in(dataset, number);
  // Taken out, since a handler or a finalizer may read on this thread meanwhile.
  ThreadScratch<SpareSample> spare;
  Sample sample = std::move(spare->sample);
  without_gil([&] { dataset.read(index, sample); });
  py::object made = tuple_of(sample.path, sample.bytes);
  if (sample.bytes.capacity() <= kMaxKeptBytes) spare->sample = std::move(sample);
  return made;
}

// `read_sample` as a plain built-in function. pybind11's dispatch would add a tenth to its time.
py::object reader_of(py::handle dataset) {
  static PyMethodDef method{
      "read",
      [](PyObject* bound, PyObject* number) -> PyObject* {
        try {
          void* opened = PyCapsule_GetPointer(PyTuple_GET_ITEM(bound, 0), nullptr);
          return read_sample(*static_cast<const Dataset*>(opened), number).release().ptr();
        } catch (py::error_already_set& error) {
          error.restore();
        } catch (const py::builtin_exception& error) {
          error.set_error();
        } catch (const std::filesystem::filesystem_error& error) {
          raise_os_error(error);
        } catch (const std::bad_alloc&) {
          PyErr_NoMemory();
        }
        return nullptr;
      },
      METH_O};
  const py::tuple bound = py::make_tuple(py::capsule(dataset.cast<Dataset*>()), dataset);
  return checked(PyCFunction_New(&method, bound.ptr()));
}

py::list read_samples(const Dataset& dataset, const py::iterable& numbers) {
  std::vector<uint64_t> indices;
  for (const py::handle number : numbers) indices.push_back(index_in(dataset, number));
  py::list all;
  for (Sample& sample : without_gil([&] { return dataset.read_many(indices); })) {
    all.append(tuple_of(sample.path, std::exchange(sample.bytes, {})));
  }
  return all;
}

// A loader takes one thread at a time, which the GIL does not ensure while it waits.
struct GuardedLoader {
  Loader loader;
  bool is_waiting = false;

  Loader& get() {
    if (is_waiting) throw py::value_error("another thread is using this iterator");
    return loader;
  }

  py::object next() {
    const SampleView* sample = get().is_ready() ? loader.next() : wait_for_next();
    return sample == nullptr ? py::none() : tuple_of(sample->path, sample->bytes);
  }

  const SampleView* wait_for_next() {
    is_waiting = true;
    const absl::Cleanup done = [this] { is_waiting = false; };
    return without_gil([&] { return loader.next(); });
  }
};

Class<GuardedLoader>::holder_type open_loader(const Dataset& dataset, const py::kwargs& given) {
  const auto number = [&](const char* name) { return given[name].cast<uint64_t>(); };
  const LoaderOptions options{.shuffle = number("shuffle") != 0,
                              .seed = number("seed"),
                              .epoch = number("epoch"),
                              .rank = number("rank"),
                              .ranks = number("ranks"),
                              .drop_last = number("drop_last") != 0,
                              .worker = number("worker"),
                              .workers = number("workers"),
                              .batch_size = number("batch_size"),
                              .window_bytes = number("window"),
                              .start = number("start")};
  using Made = Class<GuardedLoader>::holder_type;
  return without_gil([&] { return Made(new GuardedLoader{Loader(dataset, options)}); });
}

}  // namespace

void define_dataset(py::module_& module) {
  Class<Dataset>(module, "Dataset")
      .def(py::init([](const Path& location, const Path& path, const std::vector<Path>& patterns,
                       const std::string& state, const std::vector<Path>& mount_options) {
        const DatasetOptions which{texts_of(patterns), state};
        const Options options = options_of(mount_options);
        using Made = Class<Dataset>::holder_type;
        return without_gil(
            [&] { return Made(new Dataset(location.bytes, path.bytes, which, options)); });
      }))
      .def("size", &Dataset::size)
      .def("state", [](const Dataset& dataset) { return bytes_of(dataset.state()); })
      .def("reader", reader_of)
      .def("read_many", read_samples)
      .def("close", [](Dataset& dataset) { without_gil([&] { dataset.close(); }); });
  Class<GuardedLoader>(module, "Loader")
      .def(py::init(&open_loader))
      .def("next", &GuardedLoader::next)
      .def("size", [](GuardedLoader& self) { return self.get().size(); })
      .def("position", [](GuardedLoader& self) { return self.get().position(); });
}

}  // namespace bigdir::python
