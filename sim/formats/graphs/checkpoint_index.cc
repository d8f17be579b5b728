// The file ends in a footer that points to a block of pointers, each to a block of entries. Any
// block may be compressed with Snappy.

#include "podsim/sim/formats/graphs/checkpoint_index.h"

#include <google/protobuf/io/coded_stream.h>
#include <snappy.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

constexpr size_t kWordBytes = sizeof(uint32_t);
constexpr size_t kLongestVarint = 10;
constexpr std::string_view kTableMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";

class IndexReader {
 public:
  explicit IndexReader(const std::filesystem::path& path)
      : path_(path.string()), bytes_(ReadFile(path)) {}

  std::map<std::string, std::string> Read() && {
    constexpr size_t kFooterBytes = 48;
    Need(bytes_.size() >= kFooterBytes && bytes_.ends_with(kTableMagic));
    std::string_view footer = std::string_view(bytes_).substr(bytes_.size() - kFooterBytes);
    // The first block has only metadata, and is read for its checksum.
    Block(footer);
    std::map<std::string, std::string> entries;
    for (const auto& [last_key, stored] : Entries(Block(footer))) {
      std::string_view handle = stored;
      entries.merge(Entries(Block(handle)));
    }
    return entries;
  }

 private:
  void Need(bool condition) const {
    if (!condition)
      throw BadInput({.file = path_}, "this checkpoint's index is damaged or cut off");
  }

  // Compression and shared prefixes let a small file stand for much more.
  void Spend(uint64_t bytes) {
    if (bytes > budget_)
      throw BadInput({.file = path_},
                     "unpacked, this checkpoint's index is past the limit on a file's size");
    budget_ -= bytes;
  }

  std::string_view Take(std::string_view& bytes, uint64_t count) const {
    Need(count <= bytes.size());
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  }

  uint64_t Varint(std::string_view& bytes) const {
    google::protobuf::io::CodedInputStream in(
        reinterpret_cast<const uint8_t*>(bytes.data()),
        static_cast<int>(std::min(bytes.size(), kLongestVarint)));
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
  std::string Block(std::string_view& handle) {
    constexpr char kPlain = 0;
    constexpr char kSnappy = 1;
    std::string_view rest = bytes_;
    const uint64_t offset = Varint(handle);
    const uint64_t size = Varint(handle);
    Take(rest, offset);
    Need(size < rest.size());
    const std::string_view checked = Take(rest, size + 1);
    const uint32_t checksum = Word(Take(rest, kWordBytes));
    Need(checksum == MaskedChecksum(checked));
    Spend(size);
    if (checked.back() == kPlain) return std::string(checked.substr(0, size));
    if (checked.back() != kSnappy) {
      throw BadInput({.file = path_}, Cat("a block has the compression ", int{checked.back()},
                                          ", and podsim reads only Snappy"));
    }
    const std::string_view packed = checked.substr(0, size);
    size_t length = 0;
    Need(snappy::IsValidCompressedBuffer(packed.data(), packed.size()) &&
         snappy::GetUncompressedLength(packed.data(), packed.size(), &length));
    Spend(length);
    std::string block;
    Need(snappy::Uncompress(packed.data(), packed.size(), &block));
    return block;
  }

  // Each key shares a start with the one before. The block ends in a list of offsets and its
  // length.
  std::map<std::string, std::string> Entries(std::string_view block) {
    Need(block.size() >= kWordBytes);
    const size_t offsets = Word(block.substr(block.size() - kWordBytes));
    Need(offsets < block.size() / kWordBytes);
    block.remove_suffix(kWordBytes * (offsets + 1));
    std::map<std::string, std::string> entries;
    std::string key;
    while (!block.empty()) {
      const uint64_t shared_length = Varint(block);
      const uint64_t own_length = Varint(block);
      const uint64_t value_length = Varint(block);
      Need(shared_length <= key.size());
      Spend(shared_length + sizeof(*entries.begin()));
      key.replace(shared_length, key.size(), Take(block, own_length));
      entries[key] = Take(block, value_length);
    }
    return entries;
  }

  std::string path_;
  std::string bytes_;
  uint64_t budget_ = limits::kFileBytes;
};

}  // namespace

std::map<std::string, std::string> ReadCheckpointIndex(const std::filesystem::path& path) {
  return IndexReader(path).Read();
}

// CRC-32C a byte at a time, and then LevelDB's mask.
uint32_t MaskedChecksum(std::string_view bytes) {
  constexpr uint32_t kReversedPolynomial = 0x82f63b78;
  constexpr int kMaskRotation = 15;
  constexpr uint32_t kMaskDelta = 0xa282ead8;
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit)
        table[byte] = (table[byte] >> 1) ^ ((table[byte] & 1) * kReversedPolynomial);
    }
    return table;
  }();
  uint32_t crc = ~0U;
  for (const char byte : bytes)
    crc = kTable[(crc ^ static_cast<uint8_t>(byte)) & 0xff] ^ (crc >> 8);
  return std::rotr(~crc, kMaskRotation) + kMaskDelta;
}

}  // namespace podsim
