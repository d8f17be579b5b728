#include "podsim/sim/formats/hlo/hlo_proto_attributes.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"

#include "podsim/sim/base/bad_input.h"
#include "podsim/sim/base/limits.h"
#include "podsim/sim/base/support/text.h"

namespace podsim {
namespace {

using ProtoNumbers = google::protobuf::RepeatedField<int64_t>;

template <typename Range>
std::string Braced(const Range& items) {
  return Cat("{", Join(items, ","), "}");
}

std::string HloString(const std::string& text) { return Cat("\"", absl::CEscape(text), "\""); }

// Such as "b01f": two letters, and a digit for each spatial dimension.
std::string ConvolutionLabels(const char* letters, int64_t first, int64_t second,
                              const ProtoNumbers& spatial) {
  std::vector<std::pair<int64_t, char>> labels = {{first, letters[0]}, {second, letters[1]}};
  for (int i = 0; i < spatial.size(); ++i)
    labels.emplace_back(spatial[i], static_cast<char>('0' + i));
  std::string text;
  for (const auto& [dimension, label] : labels) {
    if (dimension < 0 || dimension >= limits::kRank)
      throw BadInput("a convolution's dimension is out of range");
    text.resize(std::max<size_t>(text.size(), dimension + 1), '?');
    text[dimension] = label;
  }
  return text;
}

std::string WindowText(const hlo_proto::Window& window) {
  using Dimension = hlo_proto::Window::Dimension;
  const auto each = [&](const auto& text_of) {
    std::vector<std::string> parts;
    for (const Dimension& dimension : window.dimensions()) parts.push_back(Cat(text_of(dimension)));
    return Join(parts, "x");
  };
  return Cat(
      "{size=", each([](const Dimension& d) { return d.size(); }),
      " stride=", each([](const Dimension& d) { return d.stride(); }),
      " pad=", each([](const Dimension& d) { return Cat(d.padding_low(), "_", d.padding_high()); }),
      " lhs_dilate=", each([](const Dimension& d) { return d.base_dilation(); }),
      " rhs_dilate=", each([](const Dimension& d) { return d.window_dilation(); }),
      " rhs_reversal=", each([](const Dimension& d) { return d.window_reversal() ? 1 : 0; }), "}");
}

std::string IotaText(const ProtoNumbers& reshape, const ProtoNumbers& transpose) {
  return Cat("[", Join(reshape, ","), "]",
             transpose.empty() ? "" : Cat("T(", Join(transpose, ","), ")"));
}

std::string MeshGroupsText(const hlo_proto::MeshGroups& groups) {
  const hlo_proto::MeshGroups::Mesh& mesh = groups.mesh();
  std::vector<std::string> axes;
  for (const auto& axis : mesh.axes())
    axes.push_back(Cat("'axis_", axes.size(), "'=", axis.size()));
  std::string order;
  if (!mesh.device_ids().empty()) order = Cat(", device_ids=(", Join(mesh.device_ids(), ","), ")");
  if (mesh.has_iota())
    order = Cat(", device_ids=(", IotaText(mesh.iota().reshape(), mesh.iota().transpose()), ")");
  std::vector<std::string> along;
  for (const auto& axis : groups.axes()) {
    const hlo_proto::Triple& part = axis.sub_axis();
    along.push_back(Cat("'axis_", axis.index(), "'",
                        axis.has_sub_axis() ? Cat(":(", part.first(), ")", part.second()) : ""));
  }
  return Cat("mesh[", Join(axes, ","), "]", order, " ", Braced(along));
}

// Empty if the instruction has none.
std::string GroupsText(const hlo_proto::Instruction& op) {
  if (op.has_mesh_groups()) return MeshGroupsText(op.mesh_groups());
  if (op.has_iota_groups() || op.group_list().has_iota()) {
    const hlo_proto::IotaGroups& iota =
        op.has_iota_groups() ? op.iota_groups() : op.group_list().iota();
    return Cat("[", iota.count(), ",", iota.size(),
               "]<=", IotaText(iota.reshape(), iota.transpose()));
  }
  std::vector<std::string> groups;
  for (const hlo_proto::Numbers& group :
       op.has_group_list() ? op.group_list().groups() : op.replica_groups())
    groups.push_back(Braced(group.values()));
  return groups.empty() && !op.has_group_list() ? "" : Braced(groups);
}

// A partitioned module's shardings only tell how many devices it has, and what they all hold.
std::string ShardingSummary(const hlo_proto::Sharding& sharding) {
  constexpr int kReplicated = 0;
  std::vector<std::string> parts;
  for (const hlo_proto::Sharding& inner : sharding.tuple_shardings())
    parts.push_back(ShardingSummary(inner));
  if (!sharding.tile_assignment_dimensions().empty())
    parts = {Cat("devices=[", Join(sharding.tile_assignment_dimensions(), ","), "]")};
  return sharding.type() == kReplicated ? "{replicated}" : Braced(parts);
}

// XLA's enums, by number, as its text spells them.
constexpr auto kFftTypes = std::to_array<std::string_view>({"FFT", "IFFT", "RFFT", "IRFFT"});
constexpr auto kOperandPrecisions =
    std::to_array<std::string_view>({"default", "high", "highest", "packed_nibble"});
constexpr auto kDotAlgorithms = std::to_array<std::string_view>(
    {"unset", "dot_any_f8_any_f8_f32", "dot_any_f8_any_f8_f32_fast_accum", "dot_f16_f16_f16",
     "dot_f16_f16_f32", "dot_bf16_bf16_bf16", "dot_bf16_bf16_f32", "dot_bf16_bf16_f32_x3",
     "dot_bf16_bf16_f32_x6", "dot_tf32_tf32_f32", "dot_tf32_tf32_f32_x3", "dot_f32_f32_f32",
     "dot_f64_f64_f64", "dot_bf16_bf16_f32_x9"});

std::string_view NameAmong(absl::Span<const std::string_view> names, int number,
                           std::string_view key) {
  if (number < 0 || number >= std::ssize(names))
    throw BadInput(Cat("podsim does not know its ", key, ", which has the number ", number));
  return names[number];
}

class AttributeWriter {
 public:
  explicit AttributeWriter(const hlo_proto::Instruction& op) : op_(op), opcode_(op.opcode()) {}

  std::string Write(const hlo_proto::Module& module, const std::vector<std::string>& called) && {
    AddCalls(called);
    AddIndexing();
    AddProducts();
    AddCommunication();
    AddAnnotations(module);
    return std::move(text_);
  }

 private:
  template <typename Value>
  void Add(std::string_view key, const Value& value) {
    Append(text_, ", ", key, "=", value);
  }

  void AddCalls(const std::vector<std::string>& called) {
    if (called.empty()) return;
    if (opcode_ == "while") {
      Add("body", called.front());
      Add("condition", called.back());
    } else if (opcode_ == "conditional") {
      Add("branch_computations", Braced(called));
    } else if (opcode_ == "fusion" || opcode_.starts_with("async-")) {
      Add("calls", called[0]);
    } else if (opcode_ != "select-and-scatter" && opcode_ != "custom-call") {
      Add("to_apply", called[0]);
    }
    if (op_.has_fusion_kind()) Add("kind", op_.fusion_kind());
  }

  void AddIndexDimensions(const hlo_proto::IndexDimensions& dimensions,
                          const std::vector<std::string_view>& keys) {
    Add(keys[0], Braced(dimensions.window()));
    Add(keys[1], Braced(dimensions.collapsed()));
    Add(keys[2], Braced(dimensions.index_map()));
    Add(keys[3], Braced(dimensions.operand_batching()));
    Add(keys[4], Braced(dimensions.indices_batching()));
    Add("index_vector_dim", dimensions.index_vector());
  }

  void AddIndexing() {
    if (opcode_ == "iota") Add("iota_dimension", Join(op_.dimensions()));
    if (!op_.dimensions().empty()) Add("dimensions", Braced(op_.dimensions()));
    if (opcode_ == "get-tuple-element") Add("index", op_.tuple_index());
    if (opcode_ == "slice") {
      std::vector<std::string> ranges;
      for (const hlo_proto::Triple& range : op_.slice_dimensions())
        ranges.push_back(Cat("[", range.first(), ":", range.second(), ":", range.third(), "]"));
      Add("slice", Braced(ranges));
    }
    if (!op_.padding().dimensions().empty()) {
      std::vector<std::string> edges;
      for (const hlo_proto::Triple& edge : op_.padding().dimensions())
        edges.push_back(Cat(edge.first(), "_", edge.second(), "_", edge.third()));
      Add("padding", Join(edges, "x"));
    }
    if (!op_.dynamic_slice_sizes().empty())
      Add(opcode_ == "dynamic-slice" ? "dynamic_slice_sizes" : "slice_sizes",
          Braced(op_.dynamic_slice_sizes()));
    if (opcode_ == "gather") {
      AddIndexDimensions(op_.gather_dimensions(),
                         {"offset_dims", "collapsed_slice_dims", "start_index_map",
                          "operand_batching_dims", "start_indices_batching_dims"});
      Add("slice_sizes", Braced(op_.gather_slice_sizes()));
    }
    if (opcode_ == "scatter") {
      AddIndexDimensions(
          op_.scatter_dimensions(),
          {"update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims",
           "input_batching_dims", "scatter_indices_batching_dims"});
    }
    if (opcode_ == "topk") Add("largest", op_.largest() ? "true" : "false");
  }

  void AddPrecision() {
    const hlo_proto::PrecisionConfig& config = op_.precision_config();
    std::vector<std::string_view> operands;
    for (const int precision : config.operand_precision())
      operands.push_back(NameAmong(kOperandPrecisions, precision, "operand_precision"));
    if (!operands.empty()) Add("operand_precision", Braced(operands));
    if (config.algorithm() != 0)
      Add("algorithm", NameAmong(kDotAlgorithms, config.algorithm(), "algorithm"));
  }

  void AddProducts() {
    const hlo_proto::RaggedDotDimensions& ragged = op_.ragged_dot_dimensions();
    if (op_.has_dot_dimensions() || op_.has_ragged_dot_dimensions()) {
      const hlo_proto::DotDimensions& dot = ragged.has_dot() ? ragged.dot() : op_.dot_dimensions();
      Add("lhs_batch_dims", Braced(dot.lhs_batch()));
      Add("rhs_batch_dims", Braced(dot.rhs_batch()));
      Add("lhs_contracting_dims", Braced(dot.lhs_contracting()));
      Add("rhs_contracting_dims", Braced(dot.rhs_contracting()));
      Add("lhs_ragged_dims", Braced(ragged.lhs_ragged()));
    }
    if (!op_.window().dimensions().empty()) Add("window", WindowText(op_.window()));
    if (op_.has_convolution_dimensions()) {
      const hlo_proto::ConvolutionDimensions& d = op_.convolution_dimensions();
      Add("dim_labels",
          Cat(ConvolutionLabels("bf", d.input_batch(), d.input_feature(), d.input_spatial()), "_",
              ConvolutionLabels("io", d.kernel_input_feature(), d.kernel_output_feature(),
                                d.kernel_spatial()),
              "->",
              ConvolutionLabels("bf", d.output_batch(), d.output_feature(), d.output_spatial())));
      Add("feature_group_count", std::max<int64_t>(1, op_.feature_group_count()));
      Add("batch_group_count", std::max<int64_t>(1, op_.batch_group_count()));
    }
    if (op_.has_comparison_direction()) Add("direction", op_.comparison_direction());
    if (op_.has_comparison_type()) Add("type", op_.comparison_type());
    if (opcode_ == "fft") {
      Add("fft_type", NameAmong(kFftTypes, op_.fft_type(), "fft_type"));
      Add("fft_length", Braced(op_.fft_length()));
    }
    AddPrecision();
    if (opcode_ == "reduce-precision") {
      Add("exponent_bits", op_.exponent_bits());
      Add("mantissa_bits", op_.mantissa_bits());
    }
  }

  void AddCommunication() {
    if (op_.channel_id() > 0) Add("channel_id", op_.channel_id());
    if (const std::string groups = GroupsText(op_); !groups.empty()) Add("replica_groups", groups);
    if (op_.use_global_device_ids()) Add("use_global_device_ids", "true");
    if (op_.is_host_transfer()) Add("is_host_transfer", "true");
    if (opcode_ != "collective-permute" && opcode_ != "collective-permute-start") return;
    std::vector<std::string> pairs;
    for (const hlo_proto::Triple& pair : op_.source_target_pairs())
      pairs.push_back(Cat("{", pair.first(), ",", pair.second(), "}"));
    Add("source_target_pairs", Braced(pairs));
  }

  void AddAnnotations(const hlo_proto::Module& module) {
    if (op_.has_custom_call_target())
      Add("custom_call_target", Cat("\"", op_.custom_call_target(), "\""));
    if (!op_.output_operand_aliasing().empty())
      Add("output_to_operand_aliasing", HloAliasesText(op_.output_operand_aliasing()));
    if (op_.has_sharding()) Add("sharding", ShardingSummary(op_.sharding()));
    if (!op_.async_execution_thread().empty())
      Add("async_execution_thread", HloString(op_.async_execution_thread()));
    if (!op_.frontend_attributes().entries().empty())
      Add("frontend_attributes", HloFrontendAttributesText(op_.frontend_attributes()));

    const hlo_proto::Metadata& metadata = op_.metadata();
    std::vector<std::string> notes;
    if (metadata.has_op_name()) notes.push_back(Cat("op_name=", HloString(metadata.op_name())));
    if (metadata.has_source_file()) {
      notes.push_back(Cat("source_file=", HloString(metadata.source_file()),
                          " source_line=", metadata.source_line()));
    } else if (metadata.has_stack_frame_id()) {
      notes.push_back(Cat("stack_frame_id=", metadata.stack_frame_id()));
    }
    if (!notes.empty()) Add("metadata", Cat("{", Join(notes, " "), "}"));
    const hlo_proto::Payload& payload = op_.backend_config_payload();
    const std::string* config = payload.has_value() ? &payload.value() : &op_.backend_config();
    if (payload.has_id()) {
      if (payload.id() < 0 || payload.id() >= module.payloads_size())
        throw BadInput("its backend_config is missing from the module");
      config = &module.payloads(static_cast<int>(payload.id()));
    }
    if (!config->empty()) Add("backend_config", HloString(*config));
  }

  const hlo_proto::Instruction& op_;
  std::string_view opcode_;
  std::string text_;
};

}  // namespace

std::string HloAttributesText(const hlo_proto::Module& module, const hlo_proto::Instruction& op,
                              const std::vector<std::string>& called) {
  return AttributeWriter(op).Write(module, called);
}

std::string HloAliasesText(const google::protobuf::RepeatedPtrField<hlo_proto::Alias>& aliases) {
  std::vector<std::string> parts;
  for (const hlo_proto::Alias& alias : aliases)
    parts.push_back(Cat(Braced(alias.output_index()), ": (", alias.number(), ", ",
                        Braced(alias.input_index()), ")"));
  return Braced(parts);
}

std::string HloFrontendAttributesText(const hlo_proto::Attributes& attributes) {
  std::vector<std::string> parts;
  for (const hlo_proto::Attributes::Entry& entry : attributes.entries())
    parts.push_back(Cat(entry.key(), "=", HloString(entry.value())));
  return Braced(parts);
}

}  // namespace podsim
