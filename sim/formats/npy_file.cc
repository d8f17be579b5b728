// A file has a magic string, a version, the length of its header, and the header, which is a Python
// dictionary. The elements follow.
#include "podsim/sim/formats/npy_file.h"

#include <algorithm>
#include <utility>

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/kernels/primitives/movement.h"

namespace podsim {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

// Without the byte order, such as "f4". It is raw bytes for a dtype that NumPy lacks.
std::string TypeCodeOf(DType dtype) {
  if (dtype == DType::kPred) return "b1";
  const bool is_raw = dtype == DType::kBf16 || (!IsStandard(dtype) && !IsComplex(dtype));
  const std::string_view family = NameOf(dtype).substr(0, 1);
  return Cat(is_raw ? "V" : (family == "s" ? "i" : family), SizeOf(dtype));
}

class NpyReader {
 public:
  explicit NpyReader(const std::filesystem::path& path)
      : file_(path.string()), contents_(ReadFile(path)) {}

  Tensor Read(std::optional<DType> given) {
    const std::string_view elements = ReadHeader();
    const std::string_view descr = Between("'descr'", '\'', '\'');
    if (descr.size() < 2 || ValueOf("'descr'").starts_with('['))
      Fail("podsim reads no arrays of records");
    const DType dtype = DTypeOf(descr.substr(1), given);
    Shape shape;
    for (const std::string_view size : Split(Between("'shape'", '(', ')'), ',')) {
      if (!Trim(size).empty()) shape.push_back(ParseInt(Trim(size)).value_or(-1));
    }
    const auto* first = reinterpret_cast<const std::byte*>(elements.data());
    Bytes bytes(first, first + elements.size());
    if (descr[0] == '>') SwapBytes(SizeOf(RealTypeOf(dtype)), bytes);

    // Fortran's order is the row-major order of the transposed array.
    const bool is_fortran = ValueOf("'fortran_order'").starts_with("True");
    if (is_fortran) std::ranges::reverse(shape);
    const absl::StatusOr<Tensor> stored = Tensor::FromBytes(dtype, shape, std::move(bytes));
    if (!stored.ok()) Fail(Cat("the array is cut off or damaged: ", stored.status().message()));
    Shape order = Others({}, shape.size());
    if (is_fortran) std::ranges::reverse(order);
    return Transpose(*stored, order);
  }

 private:
  [[noreturn]] void Fail(const std::string& problem) const {
    throw BadInput({.file = file_}, problem);
  }

  // Returns what follows it.
  std::string_view ReadHeader() {
    std::string_view rest = contents_;
    if (rest.starts_with("PK")) Fail("this is a .npz archive; save the one array with np.save");
    constexpr size_t kVersionBytes = 2;
    if (!Consume(rest, kNpyMagic) || rest.size() < kVersionBytes + 4) Fail("this is no .npy file");
    const size_t length_bytes = rest[0] == 1 ? 2 : 4;
    size_t length = 0;
    for (size_t i = length_bytes; i > 0; --i)
      length = (length << 8) | static_cast<unsigned char>(rest[kVersionBytes + i - 1]);
    rest.remove_prefix(kVersionBytes + length_bytes);
    if (length > rest.size()) Fail("the header is cut off");
    header_ = rest.substr(0, length);
    return rest.substr(length);
  }

  // The header from the key's value on.
  std::string_view ValueOf(std::string_view key) const {
    const size_t colon = header_.find(':', header_.find(key));
    if (colon == std::string_view::npos) Fail(Cat("the header lacks ", key));
    return Trim(header_.substr(colon + 1));
  }

  std::string_view Between(std::string_view key, char open, char close) const {
    const std::string_view value = ValueOf(key);
    const size_t start = value.find(open);
    const size_t end = start == std::string_view::npos ? start : value.find(close, start + 1);
    if (end == std::string_view::npos) Fail(Cat("the header's ", key, " is malformed"));
    return value.substr(start + 1, end - start - 1);
  }

  DType DTypeOf(std::string_view code, std::optional<DType> given) const {
    // ml_dtypes calls its e5m2 a float of one byte.
    if (code == "f1") code = "V1";
    if (given && (!HasValues(*given) || TypeCodeOf(*given) != code))
      Fail(Cat("its elements are of NumPy's type ", Quoted(code), ", which is not ",
               NameOf(*given)));
    if (given) return *given;
    if (code.starts_with('V'))
      Fail(R"(NumPy has saved raw bytes; say what they are, as in "dtype": "bf16")");
    for (int number = 1; number < kDTypeCount; ++number) {
      const auto dtype = static_cast<DType>(number);
      if (HasValues(dtype) && TypeCodeOf(dtype) == code) return dtype;
    }
    Fail(Cat("podsim holds no values of NumPy's type ", Quoted(code)));
  }

  static void SwapBytes(size_t width, Bytes& bytes) {
    for (size_t start = 0; start + width <= bytes.size(); start += width)
      std::ranges::reverse(absl::MakeSpan(bytes).subspan(start, width));
  }

  std::string file_;
  std::string contents_;
  std::string_view header_;
};

}  // namespace

Tensor LoadNpy(const std::filesystem::path& path, std::optional<DType> dtype) {
  return NpyReader(path).Read(dtype);
}

std::string NpyContents(const Tensor& tensor) {
  PODSIM_CHECK(tensor.has_values());
  std::string header =
      Cat("{'descr': '<", TypeCodeOf(tensor.dtype()), "', 'fortran_order': False, 'shape': (",
          Join(tensor.shape()), tensor.shape().size() == 1 ? "," : "", "), }");
  // The elements start at a multiple of 64 bytes, after a line feed.
  constexpr int64_t kAlignment = 64;
  constexpr int64_t kBeforeHeader = 10;
  header.resize(RoundUp(kBeforeHeader + std::ssize(header) + 1, kAlignment) - kBeforeHeader - 1,
                ' ');
  header += '\n';
  std::string contents(kNpyMagic);
  contents +=
      {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  contents += header;
  // ml_dtypes keeps only the low half of such a byte.
  const std::byte mask = IsFourBits(tensor.dtype()) ? std::byte{0x0f} : std::byte{0xff};
  for (const std::byte byte : tensor.bytes()) contents += static_cast<char>(byte & mask);
  return contents;
}

}  // namespace podsim
