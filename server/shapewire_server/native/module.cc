// Binds the loops in this folder to Python. Each runs with the GIL released.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include <cerrno>
#include <type_traits>

#include "example.h"
#include "inflate.h"
#include "nested_values.h"
#include "string_list.h"
#include "tensor_proto.h"
#include "text_literal.h"
#include "tfrecord.h"

namespace py = pybind11;

// Lends any contiguous, aligned Python buffer as a Span for the length of one call.
template <class T>
struct pybind11::detail::type_caster<shapewire::Span<T>> {
  PYBIND11_TYPE_CASTER(shapewire::Span<T>, const_name("Buffer"));

  type_caster() = default;
  type_caster(const type_caster&) = delete;
  ~type_caster() { PyBuffer_Release(&view_); }

  bool load(handle source, bool) {
    int flags = PyBUF_C_CONTIGUOUS | (std::is_const_v<T> ? 0 : PyBUF_WRITABLE);
    if (PyObject_GetBuffer(source.ptr(), &view_, flags) != 0) {
      PyErr_Clear();
      return false;
    }
    value = {static_cast<T*>(view_.buf), size_t(view_.len) / sizeof(T)};
    bool is_aligned = reinterpret_cast<uintptr_t>(view_.buf) % alignof(T) == 0;
    return sizeof(T) == 1 || (view_.itemsize == sizeof(T) && is_aligned);
  }

 private:
  Py_buffer view_{};
};

// gRPC sends only `bytes`, which Python cannot fill in place. The result is short if the file is.
static py::bytes pread_after(const std::string& prefix, int descriptor, size_t size, off_t offset) {
  py::bytes result(nullptr, prefix.size() + size);
  char* out = PyBytes_AS_STRING(result.ptr());
  size_t done = 0;
  int failure = 0;
  {
    py::gil_scoped_release no_gil;
    prefix.copy(out, prefix.size());
    while (done < size && !failure) {
      ssize_t count = pread(descriptor, out + prefix.size() + done, size - done, offset + done);
      if (count == 0) break;
      if (count > 0) done += size_t(count);
      else if (errno != EINTR) failure = errno;
    }
  }
  if (failure) {
    errno = failure;
    PyErr_SetFromErrno(PyExc_OSError);
    throw py::error_already_set();
  }
  return done == size ? result : py::bytes(out, prefix.size() + done);
}

PYBIND11_MODULE(_loops, m) {
  using namespace shapewire;
  const py::call_guard<py::gil_scoped_release> no_gil;

  m.def("pread_after", &pread_after);
  m.def("copy_spans", &copy_spans, no_gil);

  py::enum_<NumberKind>(m, "NumberKind")
      .value("PRED", NumberKind::kPred)
      .value("SIGNED", NumberKind::kSigned)
      .value("UNSIGNED", NumberKind::kUnsigned)
      .value("FLOAT", NumberKind::kFloat);
  py::class_<NumberFormat>(m, "NumberFormat")
      .def(py::init<NumberKind, int, bool, int, int, uint64_t, uint64_t, uint64_t, bool>(),
           py::arg("kind"), py::arg("bits"), py::arg("is_complex") = false,
           py::arg("mantissa_bits") = 0, py::arg("min_exponent") = 0, py::arg("largest") = 0,
           py::arg("infinity") = 0, py::arg("nan") = 0, py::arg("has_sign_and_zero") = true);

  py::enum_<LineFault>(m, "LineFault")
      .value("NONE", LineFault::kNone)
      .value("NO_OPENING", LineFault::kNoOpening)
      .value("BAD_INDEX", LineFault::kBadIndex)
      .value("INDEX_OUTSIDE", LineFault::kIndexOutside)
      .value("INDEX_COUNT", LineFault::kIndexCount)
      .value("NO_CLOSING", LineFault::kNoClosing)
      .value("NO_COLON", LineFault::kNoColon)
      .value("BAD_VALUE", LineFault::kBadValue)
      .value("VALUE_OUT_OF_RANGE", LineFault::kValueOutOfRange)
      .value("TOO_LONG", LineFault::kTooLong);
  m.def("parse_lines", &parse_lines, no_gil);
  m.def("scatter", &scatter, no_gil);

  py::enum_<NestedFault>(m, "NestedFault")
      .value("NONE", NestedFault::kNone)
      .value("NO_OPENING", NestedFault::kNoOpening)
      .value("NO_COMMA", NestedFault::kNoComma)
      .value("NO_CLOSING", NestedFault::kNoClosing)
      .value("BAD_VALUE", NestedFault::kBadValue)
      .value("VALUE_OUT_OF_RANGE", NestedFault::kValueOutOfRange);
  m.def("parse_nested", &parse_nested, no_gil);

  m.def("decode_lengths", &decode_lengths, no_gil);
  m.def("encode_lengths", &encode_lengths, no_gil);

  py::class_<Libdeflate>(m, "Libdeflate")
      .def(py::init<uintptr_t, uintptr_t, uintptr_t, uintptr_t>())
      .def("inflate", &Libdeflate::inflate, no_gil);

  m.def("scan_tensors", &scan_tensors, no_gil);
  m.def("read_tensor_values", &read_tensor_values, no_gil);
  m.def("locate_tensor_strings", &locate_tensor_strings, no_gil);

  py::class_<RecordFinder>(m, "RecordFinder")
      .def(py::init<uintptr_t>())
      .def("scan", &RecordFinder::scan, no_gil)
      .def("find_header", &RecordFinder::find_header, no_gil);

  m.def("locate_features", &locate_features, no_gil);
  m.def("read_feature_numbers", &read_feature_numbers, no_gil);
  m.def("locate_feature_strings", &locate_feature_strings, no_gil);
  m.def("find_feature_names", &find_feature_names, no_gil);
}
