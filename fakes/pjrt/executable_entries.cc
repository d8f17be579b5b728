// The entries that compile, describe and run programs.
#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_format.h"

#include "podsim/fakes/pjrt/abi_objects.h"
#include "podsim/sim/base/refusal.h"
#include "podsim/sim/base/support/check.h"
#include "podsim/sim/base/support/random.h"
#include "podsim/sim/base/support/text.h"

namespace podsim::pjrt {

// A program, with the lists that the interface hands out.
struct LoadedProgram {
  AbiClient* client = nullptr;
  std::shared_ptr<Pod> pod;
  std::shared_ptr<const PodProgram> program;
  // What it was compiled from: the size of the options, a colon, the options and the code.
  std::string source;
  std::string fingerprint;
  std::vector<AbiDevice*> devices;
  // By result, but for the dimensions, which follow one another.
  std::vector<int> types;
  std::vector<size_t> ranks;
  std::vector<int64_t> dimensions;
  std::vector<const char*> memory_kinds;
  std::vector<size_t> memory_kind_sizes;
};

struct AbiExecutable {
  const CompiledProgram& compiled() const { return loaded->program->compiled; }

  std::shared_ptr<const LoadedProgram> loaded;
  // The last answer on its cost.
  std::map<std::string, double> costs;
  std::vector<abi::NamedValue> named_costs;
};

namespace {

absl::StatusOr<AbiExecutable*> LoadProgram(AbiClient* client, std::string_view code,
                                           std::string_view options) {
  LoadedProgram loaded{
      .client = client, .pod = client->pod, .source = Cat(options.size(), ":", options, code)};
  PODSIM_ASSIGN_OR_RETURN(loaded.program, client->pod->Compile(code, options));
  loaded.fingerprint = absl::StrFormat("%016x", Mix(0, loaded.source));
  for (const int device : loaded.program->devices)
    loaded.devices.push_back(client->devices_by_index[device]);
  for (const auto& [type, memory] : loaded.program->compiled.results) {
    const std::string_view kind = kMemoryKindNames.at(static_cast<size_t>(memory));
    loaded.types.push_back(type.element->code);
    loaded.ranks.push_back(type.shape.size());
    loaded.dimensions.insert(loaded.dimensions.end(), type.shape.begin(), type.shape.end());
    loaded.memory_kinds.push_back(
        kind.data());  // NOLINT(bugprone-suspicious-stringview-data-usage): its size follows.
    loaded.memory_kind_sizes.push_back(kind.size());
  }
  return new AbiExecutable{std::make_shared<const LoadedProgram>(std::move(loaded))};
}

absl::Status CompileProgram(abi::Client_Compile& call) {
  const std::string_view format(call.program->format, call.program->format_size);
  if (format != "mlir")
    return Refuse(Reason::kUnsupported,
                  "podsim's fake pod compiles StableHLO, and this program is ", Quoted(format));
  PODSIM_ASSIGN_OR_RETURN(call.executable,
                          LoadProgram(call.client, {call.program->code, call.program->code_size},
                                      {call.compile_options, call.compile_options_size}));
  return absl::OkStatus();
}

absl::Status DeserializeProgram(abi::Executable_DeserializeAndLoad& call) {
  std::string_view source(call.serialized_executable, call.serialized_executable_size);
  const std::optional<int64_t> options_size = ConsumeDigits(source);
  if (!options_size || !Consume(source, ":") || *options_size > std::ssize(source))
    return Refuse(Reason::kInvalidProgram,
                  "this executable was not serialised by podsim's fake pod");
  PODSIM_ASSIGN_OR_RETURN(
      call.loaded_executable,
      LoadProgram(call.client, source.substr(*options_size), source.substr(0, *options_size)));
  return absl::OkStatus();
}

absl::Status ExecuteProgram(abi::LoadedExecutable_Execute& call) {
  const LoadedProgram& loaded = *call.executable->loaded;
  const abi::ExecuteOptions& options = *call.options;
  if (options.num_send_ops + options.num_recv_ops > 0)
    return Refuse(Reason::kUnsupported,
                  "podsim's fake pod has no sends to the host, and no receives from it");
  if (call.execute_device != nullptr && loaded.devices != std::vector{call.execute_device})
    return Refuse(
        Reason::kUnsupported,
        "podsim's fake pod runs a program only on all the devices that it was compiled for");
  PodArguments arguments(call.num_devices);
  for (size_t position = 0; position < call.num_devices; ++position) {
    arguments[position].reserve(call.num_args);
    for (AbiBuffer* buffer : absl::MakeSpan(call.argument_lists[position], call.num_args)) {
      if (buffer->pod != loaded.pod)
        return Refuse(Reason::kMisuse, "an argument belongs to another fake pod");
      arguments[position].push_back(&buffer->array);
    }
  }
  const absl::Span<const int64_t> kept(options.non_donatable_input_indices,
                                       options.num_non_donatable_input_indices);
  PODSIM_ASSIGN_OR_RETURN(PodResults results,
                          loaded.pod->Execute(*loaded.program, arguments, kept));
  for (size_t position = 0; position < call.num_devices; ++position) {
    std::vector<PodArray> row = std::move(results[position]);
    for (size_t i = 0; i < row.size(); ++i) {
      AbiMemory* const memory = loaded.devices[position]->memory(row[i].memory);
      call.output_lists[position][i] = new AbiBuffer(memory, std::move(row[i]));
    }
    // jaxlib asks for it at every call, so it cannot wait. A failure goes to the results.
    if (call.device_complete_events != nullptr)
      call.device_complete_events[position] = new AbiEvent;
  }
  return absl::OkStatus();
}

// It is called twice: for the size, and then for the bytes.
void AnswerOptimizedProgram(abi::Executable_OptimizedProgram& query) {
  constexpr std::string_view kFormat = "hlo_with_config";
  const std::string& proto = query.subject->compiled().proto;
  abi::Program& program = *query.result;
  program.format = kFormat.data();
  program.format_size = kFormat.size();
  if (program.code != nullptr) proto.copy(program.code, program.code_size);
  program.code_size = proto.size();
}

void AnswerCost(abi::Executable_GetCostAnalysis& query) {
  AbiExecutable& executable = *query.subject;
  executable.costs = executable.compiled().computation->AnalyseCost();
  executable.named_costs.clear();
  for (const auto& [name, figure] : executable.costs)
    executable.named_costs.push_back(
        NamedValueOf(name, abi::NamedValue::kFloat, {.real = static_cast<float>(figure)}));
  AnswerList(query, executable.named_costs);
}

void AnswerCompiledMemory(abi::Executable_GetCompiledMemoryStats& query) {
  const HloMemory& memory = query.executable->loaded->program->timed->usage()->memory;
  ClearFrom(query.header, &query.generated_code_size_in_bytes);
  query.argument_size_in_bytes = memory.argument_bytes;
  query.output_size_in_bytes = memory.output_bytes;
  query.alias_size_in_bytes = memory.donated_bytes;
  query.temp_size_in_bytes = memory.temporary_bytes;
  const bool has_peak = query.header.struct_size >= sizeof(query) + sizeof(memory.peak_bytes);
  if (has_peak)
    std::memcpy(reinterpret_cast<std::byte*>(&query) + sizeof(query), &memory.peak_bytes,
                sizeof(memory.peak_bytes));
}

void DefineResultEntries(abi::Table& table) {
  PODSIM_PJRT_ENTRY(Executable_NumOutputs,
                    [](auto& query) { query.result = query.subject->loaded->types.size(); });
  PODSIM_PJRT_ENTRY(Executable_OutputElementTypes,
                    [](auto& query) { AnswerList(query, query.subject->loaded->types); });
  PODSIM_PJRT_ENTRY(Executable_OutputDimensions, [](auto& query) {
    const LoadedProgram& loaded = *query.executable->loaded;
    query.num_outputs = loaded.ranks.size();
    query.dims = loaded.dimensions.data();
    query.dim_sizes = loaded.ranks.data();
  });
  PODSIM_PJRT_ENTRY(Executable_OutputMemoryKinds, [](auto& query) {
    const LoadedProgram& loaded = *query.executable->loaded;
    query.num_outputs = loaded.memory_kinds.size();
    query.memory_kinds = loaded.memory_kinds.data();
    query.memory_kind_sizes = loaded.memory_kind_sizes.data();
  });
}

}  // namespace

void DefineExecutableEntries(abi::Table& table) {
  const auto destroy = [](auto& call) { delete call.subject; };
  PODSIM_PJRT_ENTRY(Client_Compile, [](auto& call) { return CompileProgram(call); });
  PODSIM_PJRT_ENTRY(Executable_DeserializeAndLoad,
                    [](auto& call) { return DeserializeProgram(call); });
  PODSIM_PJRT_ENTRY(Executable_Serialize,
                    [](auto& call) { AnswerSerialization(call, call.subject->loaded->source); });
  PODSIM_PJRT_ENTRY(LoadedExecutable_Execute, [](auto& call) { return ExecuteProgram(call); });
  PODSIM_PJRT_ENTRY(LoadedExecutable_Destroy, destroy);
  PODSIM_PJRT_ENTRY(Executable_Destroy, destroy);
  PODSIM_PJRT_ENTRY(LoadedExecutable_GetExecutable,
                    [](auto& query) { query.result = new AbiExecutable{query.subject->loaded}; });
  PODSIM_PJRT_ENTRY(LoadedExecutable_AddressableDevices,
                    [](auto& query) { AnswerList(query, query.subject->loaded->devices); });
  PODSIM_PJRT_ENTRY(Executable_Name,
                    [](auto& query) { AnswerList(query, query.subject->loaded->program->name()); });
  PODSIM_PJRT_ENTRY(Executable_Fingerprint,
                    [](auto& query) { AnswerList(query, query.subject->loaded->fingerprint); });
  PODSIM_PJRT_ENTRY(Executable_NumReplicas,
                    [](auto& query) { query.result = query.subject->compiled().replicas; });
  PODSIM_PJRT_ENTRY(Executable_NumPartitions,
                    [](auto& query) { query.result = query.subject->compiled().partitions; });
  // A fake device holds no code.
  PODSIM_PJRT_ENTRY(Executable_SizeOfGeneratedCodeInBytes, [](auto& query) { query.result = 0; });
  PODSIM_PJRT_ENTRY(Executable_OptimizedProgram,
                    [](auto& query) { AnswerOptimizedProgram(query); });
  PODSIM_PJRT_ENTRY(Executable_GetCostAnalysis, [](auto& query) { AnswerCost(query); });
  PODSIM_PJRT_ENTRY(Executable_GetCompiledMemoryStats,
                    [](auto& query) { AnswerCompiledMemory(query); });
  DefineResultEntries(table);
}

}  // namespace podsim::pjrt
