// Chains of ops on images: layout.
#include "podsim/sim/scenario/fuzzing/draft.h"

namespace podsim {
namespace {

class ImageChain {
 public:
  explicit ImageChain(Draft& draft)
      : draft_(draft),
        dtype_(draft.PickDType({DType::kF32, DType::kF16, DType::kF64, DType::kBf16})),
        is_nchw_(draft.Chance(50)),
        image_(Input(dtype_, is_nchw_ ? Shape{2, 4, 32, 32} : Shape{2, 32, 32, 4})) {}

  void Extend() {
    const std::string op =
        draft_.Pick({"Conv2D", "Relu", "BiasAdd", "MaxPool", "FusedBatchNormV3", "FusedBatchNormV2",
                     "FusedBatchNormGradV3", "Conv2DBackpropInput", "Conv2DBackpropFilter"});
    if (!draft_.Allows(op)) return;
    if (op.starts_with("Conv2D")) {
      Convolve(op);
    } else if (op == "Relu") {
      image_ = Add(op, {image_}, {});
    } else if (op == "BiasAdd") {
      image_ = Add(op, {image_, Input(dtype_, {4})}, {Format()});
    } else if (op == "MaxPool") {
      image_ = Add(
          op, {image_},
          {Format(), {"ksize", Window(2)}, {"strides", Window(1)}, {"padding", JsonOf("SAME")}});
    } else if (dtype_ != DType::kF64) {
      const std::string scale = Input(DType::kF32, {4});
      std::vector<std::string> inputs = {image_, scale, scale, scale, scale};
      if (op == "FusedBatchNormGradV3") inputs.insert(inputs.begin(), image_);
      image_ = Add(op, inputs, {Format(), {"is_training", JsonOf(!draft_.Chance(40))}});
    }
  }

 private:
  void Convolve(const std::string& op) {
    Shape filter = {draft_.Pick({1, 3}), draft_.Pick({1, 3}), 4, 4};
    const Members attrs = {Format(),
                           {"strides", Window(op == "Conv2D" && draft_.Chance(25) ? 2 : 1)},
                           {"dilations", draft_.Chance(15) ? Window(2) : ""},
                           {"padding", JsonOf("SAME")}};
    if (op == "Conv2DBackpropFilter") {
      Add(op, {image_, Input(DType::kS32, {4}), image_}, attrs);
      return;
    }
    if (draft_.Sometimes("unknown sizes", 20)) filter[0] = -1;
    if (draft_.Sometimes("unknown sizes", 15)) filter.clear();
    const std::string weights = Input(dtype_, filter);
    image_ = op == "Conv2D" ? Add(op, {image_, weights}, attrs)
                            : Add(op, {Input(DType::kS32, {4}), weights, image_}, attrs);
  }

  Members::value_type Format() const { return {"data_format", is_nchw_ ? JsonOf("NCHW") : ""}; }
  std::string Window(int size) const {
    return JsonOf(is_nchw_ ? Shape{1, 1, size, size} : Shape{1, size, size, 1});
  }

  // An empty shape is one of unknown rank.
  std::string Input(DType dtype, const Shape& shape) {
    return Add("Placeholder", {},
               {{"dtype", JsonOf(NameOf(dtype))}, {"shape", shape.empty() ? "" : JsonOf(shape)}});
  }

  std::string Add(const std::string& op, const std::vector<std::string>& inputs,
                  const Members& attrs) {
    std::string name = Cat("n", count_);
    ++count_;
    const bool asks = !inputs.empty() && draft_.Sometimes("requests", 30);
    draft_.AddNode({{"name", JsonOf(name)},
                    {"op", JsonOf(op)},
                    {"inputs", inputs.empty() ? "" : JsonOf(inputs)},
                    {"device", asks ? JsonOf(draft_.Pick({"/device:GPU:0", "/device:CPU:0",
                                                          "/job:localhost", "/gpu:0"}))
                                    : ""},
                    {"attrs", attrs.empty() ? "" : ObjectOf(attrs)}});
    return name;
  }

  Draft& draft_;
  int count_ = 0;
  DType dtype_;
  bool is_nchw_;
  std::string image_;
};

}  // namespace

void DraftLayout(Draft& draft) {
  std::vector<std::string> devices = {JsonOf("CPU:0")};
  for (int left = draft.Chance(10) ? 0 : draft.Between(1, draft.MostDevices(3)); left > 0; --left) {
    devices.push_back(ObjectOf(
        {{"name", JsonOf(Cat("GPU:", devices.size() - 1))},
         {"compute_capability", JsonOf(draft.Pick({"7.0", "6.1", "8.0", "9.0", "7.5"}))}}));
  }
  draft.Use(ObjectOf({{"devices", Bracketed(devices)}}));
  draft.AddStep("layout",
                {{"force", draft.Chance(15) ? JsonOf(draft.Pick({"NHWC", "NCHW"})) : ""}});
  ImageChain chain(draft);
  for (int left = draft.Sized(1, draft.MostNodes(24) / 3); left > 0; --left) chain.Extend();
}

}  // namespace podsim
