#include "podsim/sim/formats/hlo_file.h"

#include <string>
#include <string_view>
#include <utility>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/io/files.h"
#include "podsim/sim/formats/hlo/hlo_proto.h"

namespace podsim {

absl::StatusOr<HloModule> LoadHlo(const std::filesystem::path& path) {
  std::string contents = ReadFile(path);
  constexpr std::string_view kXzMagic = "\3757zXZ";
  if (contents.starts_with(kXzMagic))
    throw BadInput({.file = path.string()}, "this file is packed with xz; unpack it with unxz");
  // A message starts with its first field's tag, and soon has one that is a control character.
  const bool is_binary =
      contents.starts_with('\n') && contents.find_first_of("\x12\x1a") != std::string::npos;
  if (is_binary) contents = HloProtoAsText(contents, path.string());
  return HloModule::Parse(std::move(contents), path.string());
}

}  // namespace podsim
