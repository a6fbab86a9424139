// The native loops as libFuzzer targets. FUZZ_TARGET names the one to run.
#include <map>
#include <string>

#include "encoder_targets.h"
#include "image_targets.h"
#include "number_targets.h"
#include "record_targets.h"
#include "riegeli_targets.h"
#include "shuffle_targets.h"
#include "step_targets.h"
#include "text_targets.h"
#include "wire_targets.h"

namespace fuzz = shapewire::fuzz;

// stress/native_seeds.py has the same names.
static const std::map<std::string, void (*)(fuzz::Choices, shapewire::Input)> kTargets = {
    {"native_floats", fuzz::floats},
    {"native_integers", fuzz::integers},
    {"native_casts", fuzz::casts},
    {"native_text_lines", fuzz::text_lines},
    {"native_hlo_tokens", fuzz::hlo_tokens},
    {"native_nested_values", fuzz::nested_values},
    {"native_text_proto", fuzz::text_proto},
    {"native_varints", fuzz::varints},
    {"native_string_lengths", fuzz::string_lengths},
    {"native_tensor_proto", fuzz::tensor_proto},
    {"native_inflation", fuzz::inflation},
    {"native_checksums", fuzz::joined_checksums},
    {"native_shuffles", fuzz::shuffles},
    {"native_tfrecord", fuzz::tfrecord},
    {"native_highway_hash", fuzz::highway_hash},
    {"native_riegeli", fuzz::riegeli},
    {"native_example", fuzz::example},
    {"native_example_encoder", fuzz::example_encoder},
    {"native_example_survey", fuzz::example_survey},
    {"native_steps", fuzz::steps},
    {"native_png", fuzz::png_file},
    {"native_jpeg", fuzz::jpeg_file},
    {"native_resizing", fuzz::resized},
};

// Nothing catches an exception, so a `require` that fails is a finding too.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto target = kTargets.at(std::getenv("FUZZ_TARGET"));
  constexpr size_t kSkipped = fuzz::Choices::kBytes;
  if (size >= kSkipped) target(fuzz::Choices(data), {data + kSkipped, size - kSkipped});
  return 0;
}
