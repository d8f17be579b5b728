#include "podsim/tools/cli/suite/plan.h"

#include <algorithm>

#include "absl/strings/str_format.h"

#include "podsim/sim/base/io/files.h"
#include "podsim/sim/base/json/json_edit.h"
#include "podsim/sim/base/support/random.h"

namespace podsim {
namespace {

// A case goes by its name alone, so adding one moves no other. Its seeds go round from there.
struct Deal {
  Deal(const PlannedCase& planned, int shards) {
    const uint64_t key = planned.scenario ? Mix(0, planned.scenario->name()) : planned.position;
    // Only all the seeds together can tell whether an expected failure came.
    const bool is_split = planned.seeds && !planned.scenario->source().input.expected_failure;
    const uint64_t offset = is_split ? planned.seeds->first % shards : 0;
    first = static_cast<int>(((key % shards) + offset) % shards);
    count = is_split ? static_cast<int>(std::min<uint64_t>(planned.seeds->count, shards)) : 1;
  }

  int first = 0;
  int count = 1;
};

// 0 for what is no file, such as a preset's name.
uint64_t HashOfFile(const std::filesystem::path& path, std::map<std::string, uint64_t>& known) {
  std::error_code unknown;
  if (!std::filesystem::is_regular_file(path, unknown)) return 0;
  const auto [entry, is_new] = known.try_emplace(path.string());
  try {
    if (is_new) entry->second = Mix(0, ReadFile(path));
  } catch (const BadInput&) {
    entry->second = 1;  // The scenario's own run says why.
  }
  return entry->second;
}

uint64_t HashOf(const Scenario::Source& source, std::map<std::string, uint64_t>& files) {
  uint64_t hash = Mix(0, JsonText(*source.json));
  VisitJson(*source.json, [&](Json value) {
    if (NamesFile(value))
      hash = Mix(hash, HashOfFile(std::filesystem::path(source.folder) / value.AsString(), files));
  });
  return hash;
}

}  // namespace

Plan::Plan(const RunFlags& flags)
    // Edits to one file from two readings of it would collide.
    : flags_(flags),
      stream_(flags.selection.paths,
              /*once_each=*/flags.options.update || flags.command == "record"),
      unmatched_(flags.selection) {}

std::shared_ptr<PlannedCase> Plan::NextSelected() {
  auto planned = std::make_shared<PlannedCase>();
  try {
    do {
      planned->scenario = stream_.Next();
      if (planned->scenario) unmatched_.Note(*planned->scenario);
    } while (planned->scenario && !flags_.selection.Takes(*planned->scenario));
    if (!planned->scenario) {
      if (selected_ > 0) unmatched_.Check();
      return nullptr;
    }
    planned->file = planned->scenario->file();
    if (flags_.command == "run" || flags_.options.seeds)
      planned->seeds = SeedsOf(*planned->scenario, flags_.options);
  } catch (const BadInput& error) {
    planned->scenario.reset();
    planned->file = error.place().file;
    planned->bad_input = error.what();
  }
  planned->position = selected_;
  ++selected_;
  return planned;
}

std::shared_ptr<PlannedCase> Plan::NextCase() {
  while (std::shared_ptr<PlannedCase> planned = NextSelected()) {
    if (!flags_.shard) return planned;
    const auto [index, shards] = *flags_.shard;
    const Deal deal(*planned, shards);
    const int turn = (index - deal.first + shards) % shards;
    if (turn >= deal.count) continue;
    if (deal.count > 1) {
      const auto stride = static_cast<uint64_t>(shards);
      planned->seeds = {planned->seeds->first + turn,
                        (planned->seeds->count - turn + stride - 1) / stride, stride};
    }
    return planned;
  }
  return nullptr;
}

std::optional<WorkPiece> Plan::NextPiece() {
  if (present_ == nullptr) {
    present_ = NextCase();
    seeds_dealt_ = 0;
  }
  if (present_ == nullptr) return std::nullopt;
  const SeedRange all = present_->seeds.value_or(SeedRange());
  // Enough pieces to keep every thread busy, and each short enough for the progress bar to move.
  constexpr uint64_t kPiecesWanted = 64;
  constexpr uint64_t kMostSeedsAPiece = 128;
  const uint64_t usual = std::clamp<uint64_t>(all.count / kPiecesWanted, 1, kMostSeedsAPiece);
  const uint64_t count = std::min(all.count - seeds_dealt_, usual);
  WorkPiece piece{present_,
                  {all.first + (seeds_dealt_ * all.stride), count, all.stride},
                  seeds_dealt_ == 0,
                  seeds_dealt_ + count == all.count};
  seeds_dealt_ += count;
  if (piece.is_last) present_.reset();
  return piece;
}

Plan::Census Plan::TakeCensus(const RunFlags& flags, int shards) {
  if (!CanReadTwice(flags.selection))
    throw BadInput("shards need files or folders, since a pipe can be read only once");
  Census census{std::vector<int64_t>(shards)};
  uint64_t hash = Mix(Mix(0, Join(flags.DecidingArguments())), Join(flags.SeedArguments()));
  std::map<std::string, uint64_t> files;
  if (flags.options.topology) hash = Mix(hash, HashOfFile(*flags.options.topology, files));
  Plan plan(flags);
  while (const std::shared_ptr<PlannedCase> planned = plan.NextSelected()) {
    const Deal deal(*planned, shards);
    for (int turn = 0; turn < deal.count; ++turn) ++census.lines[(deal.first + turn) % shards];
    hash = Mix(hash, planned->scenario ? HashOf(planned->scenario->source(), files) : 0);
  }
  if (plan.selected() == 0) flags.selection.FailAsEmpty();
  census.suite = absl::StrFormat("%016x", hash);
  return census;
}

bool CanReadTwice(const Selection& selection) {
  std::error_code unknown;
  return std::ranges::none_of(selection.paths, [&](const std::string& path) {
    return std::filesystem::is_other(path, unknown);
  });
}

}  // namespace podsim
