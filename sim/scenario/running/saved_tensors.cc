#include "podsim/sim/scenario/running/saved_tensors.h"

#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"

#include "podsim/sim/base/io/atomic_file.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/formats/npy_file.h"
#include "podsim/sim/model/json/model_json.h"

namespace podsim {
namespace {

// As in a URL, so that a node's name can neither leave the folder nor meet another's.
std::string AsPartOfFileName(std::string_view key) {
  std::string part;
  for (const char letter : key) {
    const bool is_plain =
        absl::ascii_isalnum(letter) || letter == '_' || letter == '-' || letter == ':';
    part += is_plain ? std::string(1, letter)
                     : absl::StrFormat("%%%02X", static_cast<unsigned char>(letter));
  }
  return part;
}

void SaveWithin(Json value, Json step, const std::string& stem) {
  const std::optional<Json> values = value.Find("values");
  if (values && values->is_array()) {
    // A tile has the dtype of the tensor that it is cut from.
    const Json dtype = (value.Find("dtype") ? value : step["tensor"])["dtype"];
    const auto literal =
        JsonDocument::Parse(WithMembers(value, {{"offset", ""}, {"dtype", JsonText(dtype)}}));
    WriteFileAtomically(stem + ".npy",
                        NpyContents(Read<TensorLiteral>(literal->root()).Materialize().value()));
    return;
  }
  int position = 0;
  for (const Json child : value) {
    SaveWithin(child, step,
               Cat(stem, ".", value.is_array() ? Cat(position) : AsPartOfFileName(child.key())));
    ++position;
  }
}

}  // namespace

void SaveTensors(const std::string& answer, Json step,
                 const std::filesystem::path& scenario_folder) {
  const std::filesystem::path folder = scenario_folder / step["save"].AsString();
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    step["save"].Fail(
        Cat("the folder ", Quoted(folder.string()), " cannot be made: ", error.message()));
  const auto document = JsonDocument::Parse(answer);
  for (const char* key : {"outputs", "tiles"}) {
    if (const std::optional<Json> tensors = document->root().Find(key))
      SaveWithin(*tensors, step, (folder / key).string());
  }
}

}  // namespace podsim
