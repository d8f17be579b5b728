// The index maps a tensor's name to a BundleEntry, which points into a data file. The entry of a
// partitioned variable lists its slices instead, and each of those has an entry under a key made
// from the name and the slice. A model may ask for other slices than those that were saved, so the
// box that it wants is filled from each stored box that overlaps it.

#include "podsim/sim/formats/graphs/checkpoint_bundle.h"

#include <algorithm>
#include <bit>
#include <fstream>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/support/arithmetic.h"
#include "podsim/sim/base/support/text.h"
#include "podsim/sim/formats/graphs/checkpoint_index.h"
#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/sharding/sharding.h"
#include "podsim/sim/sharding/tiles/tile_math.h"

namespace podsim {
namespace {

// The length of an extent that takes all of its axis.
constexpr int64_t kFullExtent = -1;

// Slices' keys are in the "ordered code", whose bytes sort as its values do. A number of n bytes
// starts with n ones, and keeps 7n - 1 bits. Negative numbers have every bit flipped.
void AppendOrdered(int64_t number, std::string& key) {
  const auto magnitude = static_cast<uint64_t>(number < 0 ? ~number : number);
  const int length = static_cast<int>(std::bit_width(magnitude) / 7) + 1;
  for (int byte = 0; byte < length; ++byte) {
    const int shift = 8 * (length - 1 - byte);
    const uint64_t bits = shift < 64 ? magnitude >> shift : 0;
    const int ones = std::clamp(length - (8 * byte), 0, 8);
    const uint64_t leading_ones = 0xff00U >> ones;
    const uint64_t encoded = bits | leading_ones;
    key += static_cast<char>(number < 0 ? ~encoded : encoded);
  }
}

int64_t LengthOf(const proto::TensorSlice::Extent& extent) {
  return extent.has_length() ? extent.length() : kFullExtent;
}

std::string KeyOfSlice(const std::string& name, const proto::TensorSlice& slice) {
  // A name ends in the bytes 0 and 1, and so a 0 or a 255 within it is escaped.
  std::string key(1, '\0');
  for (const char byte : name) {
    key += byte;
    if (byte == '\0' || byte == '\xff') key += static_cast<char>(~byte);
  }
  key += {'\0', '\1'};
  // The rank is unsigned: its length in bytes, and then those bytes.
  if (slice.extent_size() > 0) key += '\1';
  key += static_cast<char>(slice.extent_size());
  for (const proto::TensorSlice::Extent& extent : slice.extent()) {
    AppendOrdered(extent.start(), key);
    AppendOrdered(LengthOf(extent), key);
  }
  return key;
}

Tile WholeBox(const Shape& shape) { return {Shape(shape.size()), shape}; }

int64_t BytesOfBox(const Tile& box, DType dtype) { return Product(box.shape) * SizeOf(dtype); }

// Empty unless it lies in the shape.
std::optional<Tile> BoxOf(const proto::TensorSlice& slice, const Shape& shape) {
  if (slice.extent_size() != std::ssize(shape)) return std::nullopt;
  Tile box;
  for (int axis = 0; axis < slice.extent_size(); ++axis) {
    const int64_t start = slice.extent(axis).start();
    const int64_t stated = LengthOf(slice.extent(axis));
    const int64_t length = stated == kFullExtent ? shape[axis] : stated;
    if (start < 0 || length < 0 || length > shape[axis] - start) return std::nullopt;
    box.offset.push_back(start);
    box.shape.push_back(length);
  }
  return box;
}

// The text has the whole shape, and then a "start,length" or "-" for each axis.
std::optional<Tile> WantedBox(std::string_view text, const Shape& shape) {
  if (text.empty()) return WholeBox(shape);
  if (!Consume(text, Cat(Join(shape, " "), " "))) return std::nullopt;
  proto::TensorSlice slice;
  for (const std::string_view range : Split(text, ':')) {
    proto::TensorSlice::Extent& extent = *slice.add_extent();
    if (range == "-") continue;
    const std::vector<std::string_view> numbers = Split(range, ',');
    if (numbers.size() != 2 || !ParseInt(numbers[0]) || !ParseInt(numbers[1])) return std::nullopt;
    extent.set_start(*ParseInt(numbers[0]));
    extent.set_length(*ParseInt(numbers[1]));
  }
  return BoxOf(slice, shape);
}

}  // namespace

CheckpointBundle::CheckpointBundle(const std::filesystem::path& prefix)
    : prefix_(prefix.string()),
      index_path_(prefix_ + ".index"),
      index_(ReadCheckpointIndex(index_path_)) {
  if (!index_.contains("") || !header_.ParseFromString(index_.at("")))
    throw BadInput({.file = index_path_}, "this checkpoint's index has no header");
  if (header_.endianness() != 0)
    throw BadInput({.file = index_path_}, "podsim does not read big-endian checkpoints");
}

void CheckpointBundle::Fail(const std::string& name, std::string_view problem) const {
  throw BadInput({.file = index_path_}, Cat("the variable ", Quoted(name), " ", problem));
}

proto::BundleEntry CheckpointBundle::FindEntry(const std::string& key,
                                               const std::string& name) const {
  if (!index_.contains(key)) {
    throw BadInput({.file = index_path_},
                   Cat("the checkpoint lacks ", key == name ? "" : "a slice of ", Quoted(name),
                       ", which the model restores"));
  }
  proto::BundleEntry entry;
  if (!entry.ParseFromString(index_.at(key))) Fail(name, "has a damaged entry");
  return entry;
}

Bytes CheckpointBundle::ReadStored(const proto::BundleEntry& entry, int64_t size,
                                   const std::string& name) const {
  if (entry.size() != size) Fail(name, "has a size that does not suit its shape");
  const std::string file =
      absl::StrFormat("%s.data-%05d-of-%05d", prefix_, entry.shard_id(), header_.num_shards());
  const auto failure = [&](std::string_view problem) {
    return BadInput({.file = file}, Cat("the variable ", Quoted(name), " ", problem));
  };
  std::error_code error;
  const uintmax_t file_size = std::filesystem::file_size(file, error);
  if (error || entry.offset() < 0 ||
      std::cmp_greater(SaturatingAdd(entry.offset(), size), file_size))
    throw failure("cannot be read: the file is missing or cut off");
  Bytes bytes(size);
  auto* const data = reinterpret_cast<char*>(bytes.data());
  std::ifstream in(file, std::ios::binary);
  in.seekg(entry.offset());
  in.read(data, size);
  if (!in) throw failure("cannot be read");
  if (MaskedChecksum({data, bytes.size()}) != entry.crc32c())
    throw failure("is damaged: its checksum is wrong");
  return bytes;
}

Tensor CheckpointBundle::TypeOf(const proto::BundleEntry& entry, const std::string& name) const {
  // A ref's dtype is this much above that of what it refers to.
  constexpr int kRefOffset = 100;
  const auto dtype = static_cast<DType>(entry.dtype() % kRefOffset);
  Shape shape;
  for (const auto& dimension : entry.shape().dim()) shape.push_back(dimension.size());
  const absl::StatusOr<Tensor> type = Tensor::ShapeOnly(dtype, shape);
  if (!type.ok()) Fail(name, "has a damaged dtype or shape");
  return *type;
}

std::vector<CheckpointBundle::Piece> CheckpointBundle::PiecesOf(const proto::BundleEntry& entry,
                                                                const Shape& shape,
                                                                const std::string& name) const {
  if (entry.slices().empty()) return {{.box = WholeBox(shape), .key = name}};
  std::vector<Piece> pieces;
  for (const proto::TensorSlice& slice : entry.slices()) {
    const std::optional<Tile> box = BoxOf(slice, shape);
    if (!box) Fail(name, "has a slice that lies outside it");
    pieces.push_back({.box = *box, .key = KeyOfSlice(name, slice)});
  }
  return pieces;
}

Bytes CheckpointBundle::Assemble(const std::vector<Piece>& pieces, const Tile& wanted, DType dtype,
                                 const std::string& name) const {
  Bytes assembled;
  for (const auto& [box, key] : pieces) {
    Bytes stored = ReadStored(FindEntry(key, name), BytesOfBox(box, dtype), name);
    if (box == wanted) return stored;
    assembled.resize(BytesOfBox(wanted, dtype));
    const Tile common = *Overlap(box, wanted);
    CopyBox({stored.data(), box.shape, Within(common, box).offset},
            {assembled.data(), wanted.shape, Within(common, wanted).offset}, common.shape,
            SizeOf(dtype));
  }
  return assembled;
}

Tensor CheckpointBundle::Read(const std::string& name, std::string_view slice) {
  const proto::BundleEntry entry = FindEntry(name, name);
  const Tensor whole = TypeOf(entry, name);
  const DType dtype = whole.dtype();
  const std::optional<Tile> wanted = WantedBox(slice, whole.shape());
  if (!wanted)
    Fail(name,
         Cat("has the shape ", Bracketed(whole.shape()), ", and so no slice ", Quoted(slice)));
  Tensor shape_only = *Tensor::ShapeOnly(dtype, wanted->shape);
  if (!IsStandard(dtype) || shape_only.byte_size() > memory_left_) return shape_only;

  std::vector<Piece> pieces = PiecesOf(entry, whole.shape(), name);
  std::erase_if(pieces, [&](const Piece& piece) { return !Overlap(piece.box, *wanted); });
  // A piece is read whole, since its checksum is of the whole.
  const auto is_too_large = [&](const Piece& piece) {
    return BytesOfBox(piece.box, dtype) > limits::kValueBytes;
  };
  if (std::ranges::any_of(pieces, is_too_large)) return shape_only;

  int64_t covered = 0;
  for (const Piece& piece : pieces)
    covered = SaturatingAdd(covered, Product(Overlap(piece.box, *wanted)->shape));
  if (covered != shape_only.element_count()) Fail(name, "has slices that do not cover it once");

  memory_left_ -= shape_only.byte_size();
  return *Tensor::FromBytes(dtype, wanted->shape, Assemble(pieces, *wanted, dtype, name));
}

}  // namespace podsim
