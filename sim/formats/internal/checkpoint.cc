// A checkpoint's index is a LevelDB table from names to BundleEntry messages, which point into its
// data files.

#include "podsim/sim/formats/internal/checkpoint.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <map>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "podsim_graph_def.pb.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/internal/files.h"
#include "podsim/sim/base/internal/text.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/kernels/internal/elements.h"
#include "podsim/sim/model/dtype.h"
#include "podsim/sim/model/internal/attrs.h"
#include "podsim/sim/model/internal/functions.h"

namespace podsim {
namespace {

namespace fs = std::filesystem;

// CRC-32C, masked as LevelDB stores it.
uint32_t Checksum(std::string_view bytes) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit)
        table[byte] = (table[byte] >> 1) ^ ((table[byte] & 1) * 0x82f63b78);
    }
    return table;
  }();
  uint32_t crc = ~0U;
  for (const char byte : bytes)
    crc = kTable[(crc ^ static_cast<uint8_t>(byte)) & 0xff] ^ (crc >> 8);
  return std::rotr(~crc, 15) + 0xa282ead8;
}

class Index {
 public:
  explicit Index(const fs::path& path) : path_(path.string()), bytes_(ReadFile(path)) {
    constexpr size_t kFooterBytes = 48;
    Need(bytes_.size() >= kFooterBytes && bytes_.ends_with("\x57\xfb\x80\x8b\x24\x75\x47\xdb"));
    std::string_view footer = std::string_view(bytes_).substr(bytes_.size() - kFooterBytes);
    Block(footer);
    for (const auto& [last_key, stored] : Entries(Block(footer))) {
      std::string_view handle = stored;
      entries_.merge(Entries(Block(handle)));
    }
  }

  template <typename Message>
  Message Find(const std::string& key) const {
    if (!entries_.contains(key))
      throw BadInput({.file = path_},
                     Cat("the checkpoint lacks ", Quoted(key), ", which the model restores"));
    Message message;
    Need(message.ParseFromString(std::string(entries_.at(key))));
    return message;
  }

 private:
  void Need(bool condition) const {
    if (!condition)
      throw BadInput({.file = path_}, "this checkpoint's index is damaged, cut off or compressed");
  }

  std::string_view Take(std::string_view& bytes, uint64_t count) const {
    Need(count <= bytes.size());
    return std::exchange(bytes, bytes.substr(count)).substr(0, count);
  }

  uint64_t Varint(std::string_view& bytes) const {
    google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(bytes.data()),
                                              static_cast<int>(std::min<size_t>(bytes.size(), 10)));
    uint64_t number = 0;
    Need(in.ReadVarint64(&number));
    bytes.remove_prefix(in.CurrentPosition());
    return number;
  }

  static uint32_t Word(std::string_view bytes) {
    uint32_t word = 0;
    google::protobuf::io::CodedInputStream::ReadLittleEndian32FromArray(
        reinterpret_cast<const uint8_t*>(bytes.data()), &word);
    return word;
  }

  // A block is followed by its kind of compression and its checksum.
  std::string_view Block(std::string_view& handle) const {
    std::string_view rest = bytes_;
    Take(rest, Varint(handle));
    const uint64_t size = Varint(handle);
    Need(size < rest.size());
    const std::string_view checked = Take(rest, size + 1);
    Need(checked.back() == 0 && Word(Take(rest, 4)) == Checksum(checked));
    return checked.substr(0, size);
  }

  // Each key shares a start with the one before. The block ends in a list of offsets and its
  // length.
  std::map<std::string, std::string_view> Entries(std::string_view block) const {
    Need(block.size() >= 4 && Word(block.substr(block.size() - 4)) < block.size() / 4);
    block.remove_suffix(4 * (size_t{Word(block.substr(block.size() - 4))} + 1));
    constexpr size_t kLongestKey = 1 << 16;
    std::map<std::string, std::string_view> entries;
    for (std::string key; !block.empty();) {
      const std::array lengths = {Varint(block), Varint(block), Varint(block)};
      Need(lengths[0] <= std::min(key.size(), kLongestKey));
      key.replace(lengths[0], key.size(), Take(block, lengths[1]));
      entries[key] = Take(block, lengths[2]);
    }
    return entries;
  }

  std::string path_;
  std::string bytes_;
  std::map<std::string, std::string_view> entries_;
};

// `budget` is the real memory that is left. A tensor past it is shape-only.
Tensor ReadTensor(const Index& index, const fs::path& prefix, const std::string& key,
                  int64_t& budget) {
  const auto header = index.Find<proto::BundleHeader>("");
  const auto entry = index.Find<proto::BundleEntry>(key);
  const std::string file = absl::StrFormat("%s.data-%05d-of-%05d", prefix.string(),
                                           entry.shard_id(), header.num_shards());
  const auto fail = [&](std::string_view problem) {
    return BadInput({.file = file}, Cat("the variable ", Quoted(key), " ", problem));
  };
  Shape shape;
  for (const auto& dimension : entry.shape().dim()) shape.push_back(dimension.size());
  const absl::StatusOr<Tensor> blank =
      Tensor::ShapeOnly(static_cast<DType>(entry.dtype() % 100), shape);
  if (!blank.ok() || header.endianness() != 0 || entry.slices_size() > 0)
    throw fail("is damaged, big-endian or saved in slices, and podsim cannot read it");
  if (!HasValues(blank->dtype()) || blank->byte_size() > budget) return *blank;
  budget -= blank->byte_size();
  Bytes bytes(blank->byte_size());
  auto* const data = reinterpret_cast<char*>(bytes.data());
  std::ifstream in(file, std::ios::binary);
  if (!in.seekg(entry.offset()).read(data, std::ssize(bytes)))
    throw fail("cannot be read: the file is missing or cut off");
  if (entry.size() != std::ssize(bytes) || Checksum({data, bytes.size()}) != entry.crc32c())
    throw fail("is damaged: its checksum is wrong");
  return *Tensor::FromBytes(blank->dtype(), shape, std::move(bytes));
}

// Where an input comes from, through identities.
std::pair<int, int> Origin(const Graph& graph, int node, size_t input) {
  std::pair<int, int> origin = {Graph::kNone, 0};
  for (int steps = 0; steps < graph.size() && input < graph.inputs(node).size();
       ++steps, input = 0) {
    origin = {graph.node_labelled(graph.inputs(node)[input].label),
              graph.inputs(node)[input].output};
    node = origin.first;
    if (node == Graph::kNone || graph.op(node) != "Identity") break;
  }
  return origin;
}

// Each node that is assigned an output of a RestoreV2, with that output's key.
std::vector<std::pair<int, std::string>> Restored(const Graph& graph) {
  std::vector<std::pair<int, std::string>> restored;
  std::map<int, std::vector<std::string>> keys;
  for (int node = 0; node < graph.size(); ++node) {
    if (graph.op(node) != "AssignVariableOp" && graph.op(node) != "Assign") continue;
    const auto [source, output] = Origin(graph, node, 1);
    const int names = source == Graph::kNone || graph.op(source) != "RestoreV2"
                          ? Graph::kNone
                          : Origin(graph, source, 1).first;
    if (names == Graph::kNone || Origin(graph, node, 0).first == Graph::kNone) continue;
    if (!keys.contains(names)) keys[names] = NodeAttrs(graph, names).Texts("_strings");
    if (output >= 0 && output < std::ssize(keys[names]))
      restored.emplace_back(Origin(graph, node, 0).first, keys[names][output]);
  }
  return restored;
}

}  // namespace

std::vector<std::pair<std::string, Tensor>> LoadVariables(const Graph& graph,
                                                          const std::string& restore,
                                                          const fs::path& prefix) {
  std::vector<std::pair<int, std::string>> restored = Restored(graph);
  const std::optional<int> call = graph.Find(SplitInput(restore).first);
  for (const std::string& name :
       call ? Callees::Of(graph, *call, graph).functions : std::vector<std::string>()) {
    const FunctionDef* def = graph.FindFunction(name);
    const absl::StatusOr<FunctionGraph> function = def == nullptr
                                                       ? absl::NotFoundError("it is not there")
                                                       : InstantiateFunction(*def, graph, {});
    if (!function.ok())
      throw BadInput(
          {.file = prefix.parent_path().parent_path().string()},
          Cat("cannot read the function that restores variables: ", function.status().message()));
    for (const auto& [arg, key] : Restored(function->graph)) {
      if (const int variable =
              arg < function->args ? Origin(graph, *call, arg).first : Graph::kNone;
          variable != Graph::kNone)
        restored.emplace_back(variable, key);
    }
  }
  std::vector<std::pair<std::string, Tensor>> variables;
  if (restored.empty()) return variables;
  const Index index(prefix.string() + ".index");
  int64_t budget = limits::kValueBytes;
  for (const auto& [node, key] : restored)
    variables.emplace_back(graph.name(node), ReadTensor(index, prefix, key, budget));
  return variables;
}

}  // namespace podsim
