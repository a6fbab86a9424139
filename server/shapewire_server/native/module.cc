// Binds the loops in this folder to Python. All that may take long run with the GIL released.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cerrno>
#include <type_traits>

#include "crc32c.h"
#include "example_encoder.h"
#include "example_survey.h"
#include "highway_hash.h"
#include "hlo_tokens.h"
#include "images.h"
#include "inflate.h"
#include "jpeg_tidy.h"
#include "nested_values.h"
#include "permutation.h"
#include "record_pass.h"
#include "riegeli.h"
#include "shuffle.h"
#include "steps.h"
#include "string_list.h"
#include "tensor_proto.h"
#include "text_literal.h"
#include "text_proto.h"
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

// gRPC sends only `bytes`, which Python cannot fill in place. This gives some that start with
// `prefix`, and an array over the rest, to be filled before anything else sees them.
static py::tuple blank_bytes(const std::string& prefix, size_t size) {
  py::bytes whole(nullptr, prefix.size() + size);
  char* start = PyBytes_AS_STRING(whole.ptr());
  prefix.copy(start, prefix.size());
  auto* rest = reinterpret_cast<uint8_t*>(start + prefix.size());
  return py::make_tuple(whole, py::array_t<uint8_t>(py::ssize_t(size), rest, whole));
}

static py::array_t<uint8_t> array_owning(shapewire::Buffer& buffer) {
  auto size = py::ssize_t(buffer.size());
  uint8_t* data = buffer.release();
  py::capsule owner(data, [](void* memory) { std::free(memory); });
  return py::array_t<uint8_t>(size, data, owner);
}

// A small record takes less time to encode than the GIL may take to come back.
static py::array_t<uint8_t> encode_examples(
    const shapewire::ExampleEncoder& encoder,
    const std::vector<std::optional<shapewire::EncodedLists>>& keys, shapewire::OutputNumbers ends) {
  size_t size = 0;
  for (auto& lists : keys) size += lists ? std::get<0>(*lists).size : 0;
  std::optional<py::gil_scoped_release> no_gil;
  if (size > 1 << 20) no_gil.emplace();
  shapewire::Buffer records = encoder.encode(keys, ends);
  no_gil.reset();
  return array_owning(records);
}

// Encodes one small record that has only numbers, with the least that a call from Python can cost.
static py::bytes encode_numbers(const shapewire::ExampleEncoder& encoder,
                                const std::vector<shapewire::Input>& lists) {
  std::vector<std::optional<shapewire::EncodedLists>> keys;
  for (shapewire::Input values : lists) keys.push_back(shapewire::EncodedLists{values, {}, {}});
  int64_t end;
  const shapewire::Buffer record = encoder.encode(keys, {&end, 1});
  return {reinterpret_cast<const char*>(record.data()), record.size()};
}

using RangeFields = std::tuple<const shapewire::Holders*, shapewire::Numbers, shapewire::Numbers,
                               shapewire::Numbers>;

static py::list arrays_of(shapewire::PassResult& result) {
  py::list arrays;
  for (shapewire::Buffer& buffer : result.buffers) arrays.append(array_owning(buffer));
  return arrays;
}

// Returns the fault, the record at fault, its misfit, and arrays that own the columns' buffers.
static py::tuple run_pass(const shapewire::RecordPass& pass, const std::vector<RangeFields>& fields,
                          size_t room) {
  std::vector<shapewire::RecordRange> ranges;
  for (auto& [holders, which, starts, ends] : fields) {
    ranges.push_back({holders, which, starts, ends});
  }
  shapewire::PassResult result;
  {
    py::gil_scoped_release no_gil;
    result = pass.run(ranges, room);
  }
  return py::make_tuple(result.fault, result.record, result.misfit, arrays_of(result));
}

// Does as `run_pass` for one record, with fewer objects made. Returns None for any fault.
static py::object run_on_one(const shapewire::RecordPass& pass, const shapewire::ClosedFile* file,
                             shapewire::Input memory, int64_t start, int64_t end, size_t room) {
  shapewire::Holders holders{{memory}, file != nullptr};
  if (file) holders.each[0] = file;
  shapewire::PassResult result;
  {
    py::gil_scoped_release no_gil;
    result = pass.run({{&holders, {}, {&start, 1}, {&end, 1}}}, room);
  }
  if (result.fault != shapewire::RecordFault::kNone) return py::none();
  return arrays_of(result);
}

// Reads a chunk of one record. Returns its compression and its stored bytes, or None for any fault.
static py::object read_only_record(const shapewire::ChunkChecker& checker,
                                   const shapewire::ClosedFile& file, int64_t start, int64_t end,
                                   uint64_t size) {
  shapewire::Buffer stored;
  std::optional<std::pair<uint8_t, shapewire::Input>> record;
  {
    py::gil_scoped_release no_gil;
    shapewire::require(0 <= start && start <= end);
    stored.reserve(size_t(end - start));
    shapewire::Output chunk{stored.data(), size_t(end - start)};
    if (read_extents(file, {&start, 1}, {&end, 1}, chunk)) {
      record = checker.only_record(chunk, uint64_t(start), size);
    }
  }
  if (!record) return py::none();
  return py::make_tuple(record->first, py::bytes(shapewire::as_text(record->second)));
}

// Returns the fault, and the tidied JPEG if there is none.
static py::tuple tidy_jpeg(shapewire::Input file, shapewire::Input usual) {
  shapewire::jpeg::Tidier tidier(file);
  shapewire::ImageFault fault;
  {
    py::gil_scoped_release no_gil;
    fault = tidier.run(usual);
  }
  return py::make_tuple(fault, py::bytes(tidier.tidy));
}

static void bind_images(py::module_& m) {
  using namespace shapewire;
  const py::call_guard<py::gil_scoped_release> no_gil;

  py::enum_<ImageFault>(m, "ImageFault")
      .value("NONE", ImageFault::kNone)
      .value("CUT", ImageFault::kCut)
      .value("BAD_HEADER", ImageFault::kBadHeader)
      .value("BAD_DATA", ImageFault::kBadData)
      .value("UNSUPPORTED", ImageFault::kUnsupported)
      .value("ANIMATED", ImageFault::kAnimated);
  // Fit and ResizeMethod have the numbers of their namesakes in images.proto.
  py::class_<ImagePlan>(m, "ImagePlan")
      .def(py::init([](size_t height, size_t width, size_t channels, int sample_bytes, int fit,
                       double min_scale, double max_scale, bool flips, int method, bool antialias,
                       bool takes_float_pixels) {
             return ImagePlan{height, width, channels, SampleType(sample_bytes / 2), Fit(fit),
                              min_scale, max_scale, flips, ResizeMethod(method), antialias,
                              takes_float_pixels};
           }),
           py::kw_only(), py::arg("height"), py::arg("width"), py::arg("channels"),
           py::arg("sample_bytes"), py::arg("fit"), py::arg("min_scale"), py::arg("max_scale"),
           py::arg("flips"), py::arg("method"), py::arg("antialias"),
           py::arg("takes_float_pixels"));
  py::class_<ImageWriter>(m, "ImageWriter")
      .def(py::init<const ImagePlan&, uint64_t, const Libdeflate&>(), py::keep_alive<1, 4>())
      .def("write", &ImageWriter::write, no_gil)
      .def("write_pngs", &ImageWriter::write_pngs, no_gil);
  m.def("read_image_headers", &read_image_headers, no_gil);
  m.def("tidy_jpeg", &tidy_jpeg);
}

// Returns the fault, the record at fault, and the records' indexes.
static py::tuple index_steps(const shapewire::StepIndexer& indexer, const RangeFields& fields,
                             shapewire::OutputNumbers sizes) {
  auto& [holders, which, starts, ends] = fields;
  shapewire::Buffer indexes;
  std::optional<py::gil_scoped_release> no_gil(std::in_place);
  auto [fault, record] = indexer.index({holders, which, starts, ends}, indexes, sizes);
  no_gil.reset();
  return py::make_tuple(fault, record, array_owning(indexes));
}

// Returns the file that could not be read or else -1, and the steps' records.
static py::tuple assemble_steps(const shapewire::StepPortion& portion, shapewire::Input fetched,
                                shapewire::OutputNumbers bounds, shapewire::OutputNumbers faults) {
  shapewire::Buffer records;
  std::optional<py::gil_scoped_release> no_gil(std::in_place);
  int64_t unreadable = portion.assemble(fetched, records, bounds, faults);
  no_gil.reset();
  return py::make_tuple(unreadable, array_owning(records));
}

static void bind_steps(py::module_& m) {
  using namespace shapewire;
  const py::call_guard<py::gil_scoped_release> no_gil;

  py::class_<StepIndexer>(m, "StepIndexer")
      .def(py::init<const RecordFinder&, const Crc32c&>())
      .def("index", &index_steps);
  py::class_<KeyWindow>(m, "KeyWindow")
      .def(py::init<std::string, bool, uint64_t, std::vector<int64_t>, bool, std::string>());
  py::class_<EpisodeFile>(m, "EpisodeFile")
      .def(py::init<decltype(EpisodeFile::index), const ClosedFile*, Numbers, Numbers>(),
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>(), py::keep_alive<1, 4>(),
           py::keep_alive<1, 5>())
      .def("count_values", &count_stored_values, no_gil);
  py::class_<StepWindows>(m, "StepWindows")
      .def(py::init<const Crc32c&, std::vector<KeyWindow>, std::string, std::string>());
  py::class_<StepPortion>(m, "StepPortion")
      .def(py::init<const StepWindows&, std::vector<const EpisodeFile*>, std::vector<int64_t>>(),
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("plan", &StepPortion::plan, no_gil)
      .def_property_readonly("count", &StepPortion::count)
      .def_property_readonly("stored_bytes", &StepPortion::stored_bytes)
      .def_property_readonly("record_bytes", &StepPortion::record_bytes)
      .def("extents", &StepPortion::extents)
      .def("assemble", &assemble_steps);
}

PYBIND11_MODULE(_loops, m) {
  using namespace shapewire;
  const py::call_guard<py::gil_scoped_release> no_gil;

  py::register_local_exception_translator([](std::exception_ptr failure) {
    try {
      std::rethrow_exception(failure);
    } catch (const std::system_error& error) {
      errno = error.code().value();
      PyErr_SetFromErrno(PyExc_OSError);
    }
  });

  py::class_<OpenFile>(m, "OpenFile")
      .def(py::init<int>(), no_gil)
      .def_property_readonly("size", &OpenFile::size)
      .def_property_readonly("ends_checksum", &OpenFile::ends_checksum)
      .def("size_now", &OpenFile::size_now, no_gil)
      .def("read_whole", &OpenFile::read_whole, no_gil)
      .def("read_with_crc", &OpenFile::read_with_crc, no_gil);

  py::class_<ClosedFile>(m, "ClosedFile").def(py::init<const OpenFile&, std::string, std::string>());

  m.def("read_extents", &read_extents, no_gil);

  m.def("permute", &permute, no_gil);
  m.def("blank_bytes", &blank_bytes);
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

  m.def("after_space", &after_space, no_gil);
  m.def("line_and_column", &line_and_column, no_gil);
  py::enum_<HloStop>(m, "HloStop")
      .value("PAUSE", HloStop::kPause)
      .value("CONSTANT", HloStop::kConstant)
      .value("END", HloStop::kEnd)
      .value("CUT_SHORT", HloStop::kCutShort)
      .value("WRONG_BRACKET", HloStop::kWrongBracket)
      .value("TOO_DEEP", HloStop::kTooDeep)
      .value("NO_SHAPE", HloStop::kNoShape)
      .value("NUL", HloStop::kNul);
  py::class_<ConstantFinder>(m, "ConstantFinder")
      .def(py::init<>())
      .def("find", &ConstantFinder::find, no_gil)
      .def("constant", &ConstantFinder::constant)
      .def("ends_with_brace", &ConstantFinder::ends_with_brace);

  py::enum_<NestedStop>(m, "NestedStop")
      .value("PAUSE", NestedStop::kPause)
      .value("END", NestedStop::kEnd)
      .value("NO_OPENING", NestedStop::kNoOpening)
      .value("TOO_FEW", NestedStop::kTooFew)
      .value("TOO_MANY", NestedStop::kTooMany)
      .value("BAD_VALUE", NestedStop::kBadValue)
      .value("VALUE_OUT_OF_RANGE", NestedStop::kValueOutOfRange);
  py::class_<NestedParser>(m, "NestedParser")
      .def(py::init<const NumberFormat&, Numbers, Numbers>())
      .def("parse", &NestedParser::parse, no_gil);

  py::enum_<TextProtoStop>(m, "TextProtoStop")
      .value("PAUSE", TextProtoStop::kPause)
      .value("END", TextProtoStop::kEnd)
      .value("NO_NAME", TextProtoStop::kNoName)
      .value("UNKNOWN_NAME", TextProtoStop::kUnknownName)
      .value("NOT_REPEATED", TextProtoStop::kNotRepeated)
      .value("NO_COLON", TextProtoStop::kNoColon)
      .value("NO_COMMA", TextProtoStop::kNoComma)
      .value("BAD_VALUE", TextProtoStop::kBadValue)
      .value("VALUE_OUT_OF_RANGE", TextProtoStop::kValueOutOfRange)
      .value("BAD_ESCAPE", TextProtoStop::kBadEscape)
      .value("UNCLOSED_STRING", TextProtoStop::kUnclosedString)
      .value("CUT_SHORT", TextProtoStop::kCutShort)
      .value("TOO_DEEP", TextProtoStop::kTooDeep);
  py::class_<NameRule>(m, "NameRule")
      .def(py::init([](std::string name, int32_t number, int type, bool repeats, size_t target) {
        return NameRule{name, number, FieldType(type), repeats, target};
      }));
  py::class_<TypeRules>(m, "TypeRules").def(py::init<std::vector<NameRule>, bool>());
  py::class_<TextProtoRewriter>(m, "TextProtoRewriter")
      .def(py::init<std::vector<TypeRules>, const NumberFormat&, const NumberFormat&>())
      .def("rewrite", &TextProtoRewriter::rewrite, no_gil)
      .def("size", &TextProtoRewriter::size)
      .def("field_name", &TextProtoRewriter::field_name);

  m.def("draw_to_end", &draw_to_end);  // Most draws are too short to be worth a wait for the GIL.

  m.def("decode_lengths", &decode_lengths, no_gil);
  m.def("encode_lengths", &encode_lengths, no_gil);

  py::class_<Libdeflate>(m, "Libdeflate")
      .def(py::init<uintptr_t, uintptr_t, uintptr_t, uintptr_t>())
      .def("inflate", &inflate_elements, no_gil);
  bind_images(m);

  py::class_<Crc32c>(m, "Crc32c")
      .def(py::init<uintptr_t>())
      .def("extend", &Crc32c::extend, no_gil)
      .def_static("join", &Crc32c::join);

  m.def("scan_tensors", &scan_tensors, no_gil);
  m.def("read_tensor_values", &read_tensor_values, no_gil);
  m.def("locate_tensor_strings", &locate_tensor_strings, no_gil);

  py::class_<RecordFinder>(m, "RecordFinder")
      .def(py::init<const Crc32c&>())
      .def("scan", &RecordFinder::scan, no_gil)
      .def("scan_file", &RecordFinder::scan_file, no_gil)
      .def("find_header", &RecordFinder::find_header, no_gil);

  m.def("highway_hash", &HighwayHash::of, py::arg("data"), py::arg("may_use_avx2") = true, no_gil);
  py::enum_<ChunkFault>(m, "ChunkFault")
      .value("NONE", ChunkFault::kNone)
      .value("BLOCK_HASH", ChunkFault::kBlockHash)
      .value("HEADER_HASH", ChunkFault::kHeaderHash)
      .value("DATA_HASH", ChunkFault::kDataHash)
      .value("OVERRUN", ChunkFault::kOverrun)
      .value("TRANSPOSED", ChunkFault::kTransposed)
      .value("NOT_AS_LISTED", ChunkFault::kNotAsListed)
      .value("MALFORMED", ChunkFault::kMalformed);
  py::class_<ChunkChecker>(m, "ChunkChecker")
      .def(py::init([] { return ChunkChecker([](Input data) { return HighwayHash::of(data); }); }))
      .def("check", &ChunkChecker::check, no_gil)
      .def("read_only_record", &read_only_record);
  m.def("bound_records", &bound_records, no_gil);
  m.def("read_footer_entries", &read_footer_entries, no_gil);

  py::enum_<Form>(m, "Form")
      .value("INT64S", Form::kInt64s)
      .value("FLOATS", Form::kFloats)
      .value("STRINGS", Form::kStrings)
      .value("RAW", Form::kRaw)
      .value("TENSOR_PROTO", Form::kTensorProto);
  py::class_<ColumnPlan>(m, "ColumnPlan")
      .def(py::init<Form, size_t, std::vector<int64_t>, bool, bool, bool, bool, bool,
                    std::optional<NumberFormat>, std::vector<int64_t>,
                    std::optional<std::vector<std::string>>>(),
           py::kw_only(), py::arg("form"), py::arg("item_size"), py::arg("sizes"),
           py::arg("is_ragged"), py::arg("is_deferred"), py::arg("takes_context"),
           py::arg("takes_zlib"), py::arg("takes_gzip"), py::arg("cast"), py::arg("dtypes"),
           py::arg("default_blocks"));
  py::class_<Holders>(m, "Holders")
      .def(py::init<decltype(Holders::each), bool>(), py::keep_alive<1, 2>());
  py::class_<Misfit>(m, "Misfit")
      .def_readonly("column", &Misfit::column)
      .def_readonly("step", &Misfit::step)
      .def_readonly("kind", &Misfit::kind)
      .def_readonly("integer", &Misfit::integer)
      .def_readonly("real", &Misfit::real);
  py::enum_<RecordFault>(m, "RecordFault")
      .value("NONE", RecordFault::kNone)
      .value("NO_ROOM", RecordFault::kNoRoom)
      .value("UNREADABLE", RecordFault::kUnreadable)
      .value("CHECKSUM", RecordFault::kChecksum)
      .value("NOT_AS_PLANNED", RecordFault::kNotAsPlanned);
  py::class_<RecordPass>(m, "RecordPass")
      .def(py::init<const RecordFinder&, const Libdeflate&, std::vector<std::string>,
                    std::vector<ColumnPlan>>())
      .def("run", &run_pass)
      .def("run_on_one", &run_on_one);
  bind_steps(m);

  py::class_<ExampleEncoder>(m, "ExampleEncoder")
      .def(py::init<const RecordFinder&, std::vector<std::string>, std::vector<uint32_t>>())
      .def("encode", &encode_examples)
      .def("encode_numbers", &encode_numbers);

  m.def("cast_integers", &cast_integers, no_gil);
  m.def("locate_features", &locate_features, no_gil);
  m.def("locate_steps", &locate_steps, no_gil);
  m.def("locate_strings", &locate_strings, no_gil);
  m.def("find_feature_names", &find_feature_names, no_gil);
}
