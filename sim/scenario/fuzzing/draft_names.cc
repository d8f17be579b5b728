// Hosts and device names: device_name, devices and pick_xla_device.
#include <set>

#include "podsim/sim/model/arrays/indexing.h"
#include "podsim/sim/scenario/fuzzing/draft.h"

namespace podsim {
namespace {

std::string SpellDevice(Draft& draft, const DeviceName& name) {
  if (!name.type) return "";
  const std::string id = name.id ? Cat(*name.id) : "*";
  const bool has_short_form = name.type == "CPU" || name.type == "GPU";
  if (has_short_form && draft.Sometimes("old spellings", 50))
    return Cat("/", draft.Chance(30) ? *name.type : Lower(*name.type), ":", id);
  return Cat("/device:", *name.type, !name.id && draft.Chance(30) ? "" : Cat(":", id));
}

std::string Spell(Draft& draft, const DeviceName& name) {
  const std::vector<std::string> parts = {
      name.job ? Cat("/job:", *name.job) : "", name.replica ? Cat("/replica:", *name.replica) : "",
      name.task ? Cat("/task:", *name.task) : "", SpellDevice(draft, name)};
  std::string text;
  for (const int part : draft.Sometimes("odd order", 20) ? draft.Shuffled(CountUp(4)) : CountUp(4))
    text += parts[part];
  return text;
}

// Built from the pieces of names, with no regard for the grammar.
std::string DrawNameText(Draft& draft) {
  if (draft.Sometimes("local names", 20))
    return Join(std::array{draft.Pick<std::string>({"GPU", "CPU", "gpu", "XLA_CPU", "a_1"}),
                           draft.Pick<std::string>({"0", "1", "12", "*", "007"})},
                ":");
  std::string text;
  for (int left = draft.Sized(0, 7); left > 0; --left) {
    const std::string key = draft.Pick<std::string>(
        {"/job:", "/replica:", "/task:", "/device:GPU:", "/device:", "/gpu:", "/cpu:", "/CPU:",
         "/GPU:", "/device:cpu:", "/device:TPU_SYSTEM:"});
    const bool takes_word = key == "/job:" || key == "/device:";
    text += draft.MakesMistake(10)
                ? draft.Pick<std::string>(
                      {"job:", "/tpu:", "//", "/Job:", "/task", " /task:", "/", "/device::"})
                : key;
    if (draft.MakesMistake(20)) {
      text += draft.Pick<std::string>(
          {"", "-1", "1a", "a-b", "_a", "1.5", " 1", "0/", "**", "a:b", "0x1", "+1"});
    } else {
      text += takes_word ? draft.Pick<std::string>({"w", "ps", "GPU", "CPU", "Job_2", "*"})
                         : draft.Pick<std::string>({"0", "1", "2", "10", "*", "01", "2147483647"});
    }
  }
  return text;
}

}  // namespace

void UseHosts(Draft& draft, bool only_cpus_and_gpus) {
  if (!draft.Has("hosts") || draft.MostDevices(16) < 8) {
    const int count = draft.Sized(1, draft.MostDevices(12));
    draft.Use(JsonOf(Cat(draft.Chance(20) ? "cpu-" : "gpu-", count)));
    return;
  }
  std::vector<std::string> types = {"CPU", "GPU"};
  for (const char* type : {"TPU", "XLA_CPU", "XLA_GPU"}) {
    if (!only_cpus_and_gpus && draft.Has(type) && draft.Has("rare types")) types.emplace_back(type);
  }
  const int first = draft.Has("two digits") ? 9 : 0;
  std::set<std::string> names;
  for (int hosts = draft.Sized(1, draft.MostDevices(16) / 4); hosts > 0; --hosts) {
    const std::string host = Join(std::array{Cat("/job:", draft.Pick({"w", "ps", "W"})),
                                             Cat("/replica:", draft.Chance(10) ? 1 : 0),
                                             Cat("/task:", first + draft.Below(3))},
                                  "");
    names.insert(host + "/device:CPU:0");
    for (int left = draft.Below(5); left > 0; --left) {
      const std::string type = draft.Pick(types);
      names.insert(Cat(host, "/device:", type, ":", first + draft.Below(3)));
    }
  }
  const std::vector<std::string> sorted(names.begin(), names.end());
  std::vector<std::string> devices;
  for (const int i : draft.Shuffled(CountUp(std::ssize(sorted)))) devices.push_back(sorted[i]);
  draft.Use(ObjectOf({{"devices", JsonOf(devices)}}));
}

std::string DrawDeviceName(Draft& draft) {
  DeviceName name = draft.topology().device(draft.Below(draft.topology().device_count())).name;
  if (draft.MakesMistake(4)) return DrawNameText(draft);
  if (draft.MakesMistake()) name.id = 77;
  if (draft.MakesMistake(5)) name.job = "nobody";
  if (draft.MakesMistake(5)) name.type = draft.Pick({"GPU", "TPU"});
  if (draft.Chance(20)) return name.ToString();
  if (!draft.Chance(25)) name.job.reset();
  if (!draft.Chance(10)) name.replica.reset();
  if (!draft.Chance(25)) name.task.reset();
  if (draft.Chance(25)) name.id.reset();
  if (draft.Chance(10)) name = name.Host();
  if (name.type && name.id && name.Host().IsEmpty() && draft.Sometimes("local names", 40))
    return Cat(*name.type, ":", *name.id);
  return Spell(draft, name);
}

void DraftDeviceName(Draft& draft) {
  for (int left = draft.Sized(1, 4); left > 0; --left) {
    draft.AddStep("device_name",
                  {{"name", JsonOf(DrawNameText(draft))},
                   {"merge_with", draft.Chance(60) ? JsonOf(DrawNameText(draft)) : ""},
                   {"soft_placement", draft.Flag()}});
  }
}

void DraftDevices(Draft& draft) {
  UseHosts(draft, /*only_cpus_and_gpus=*/false);
  for (int left = draft.Sized(1, 4); left > 0; --left)
    draft.AddStep("devices", {{"match", JsonOf(DrawDeviceName(draft))}});
}

void DraftPickXlaDevice(Draft& draft) {
  UseHosts(draft, /*only_cpus_and_gpus=*/false);
  std::vector<std::string> names;
  for (int left = draft.Sized(0, 5); left > 0; --left) {
    names.push_back(draft.Sometimes("partial names", 50)
                        ? DrawDeviceName(draft)
                        : draft.topology().full_name(draft.Below(draft.topology().device_count())));
  }
  draft.AddStep("pick_xla_device",
                {{"devices", JsonOf(names)}, {"allow_mixing_unknown_and_cpu", draft.Flag()}});
}

}  // namespace podsim
