"""Fits the training stacks' overheads to published runs, and measures the error on unseen models.

A step's time is nearly linear in the factors, so one simulation of each run, with the parts of its
busiest device's compute, predicts it for nearby figures. The fit moves the figures by a pattern
search on those predictions, simulates again, and repeats. Each kind of device has figures of its
own, which are pulled towards those of the stack's other devices.

The error that it reports is of real simulations, each with figures fitted without that run's model.
"""

import argparse
import json
import math
import statistics
import textwrap
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from published_steps import Json, Run, read_runs, simulate
from step_plot import plot_steps

# The factors on products, attention and the rest; then seconds for a layer's launches, and a step.
Figures = list[float]
START: Figures = [1.1, 1.3, 1.5, 0.0003, 0.005]
LEAST: Figures = [0.9, 0.8, 0.8, 0.00001, 0.001]
ROUNDS = 2
LARGE = 64
# In units of one large run's error, for each e-fold of a figure. Attention and element-wise kernels
# are a small part of most runs, so their factors must not be moved by what is really another's.
PULLS: Figures = [0.05, 0.3, 0.2, 0.02, 0.05]
# Its runs are not tuned, and it is no stack of podsim's, so they are only reported.
UNFITTED_FRAMEWORKS = ("nanotron",)


@dataclass(frozen=True)
class Group:
    stack: str
    fitted_to: tuple[str, ...]
    assumed_for: tuple[str, ...] = ()


OLDER_GPUS = ("V100", "V100-32GB", "A800", "A100-PCIe", "A100-PCIe-40GB", "L40S")
# A stack's first group also serves the devices that none names.
GROUPS = [
    Group("megatron", ("H100",)),
    Group("megatron", ("A100",), ("A100-40GB", *OLDER_GPUS)),
    Group("fsdp", ("H100",)),
    Group("fsdp", ("A100", "A100-40GB"), OLDER_GPUS),
    Group("maxtext", ("H100",)),
    Group("maxtext", ("v4",), ("v2", "v3")),
    Group("maxtext", ("v5e",)),
    Group("maxtext", ("v5p",)),
    Group("maxtext", ("v6e",)),
    Group("maxtext", ("7x",)),
]
Fit = dict[Group, Figures]


def group_of(run: Run) -> Group:
    return next(g for g in GROUPS if g.stack == run.stack and run.device in g.fitted_to)


def overheads_of(stack: str, figures: Figures) -> Json:
    product, attention, elementwise, launch, step = (float(f"{x:.3g}") for x in figures)
    return {
        "product_factor": product,
        "attention_factor": attention,
        "elementwise_factor": elementwise,
        # XLA launches a whole step at once.
        "layer_launch": 0 if stack == "maxtext" else f"{launch * 1e6:g}us",
        "step": f"{step * 1e3:g}ms",
    }


class Linearised:
    """One run's time, as a function of figures near those that it was simulated with."""

    def __init__(self, run: Run, figures: Figures, answer: Json) -> None:
        self.run = run
        self.group = group_of(run)
        busiest, layout = answer["busiest_device"], answer["layout"]
        keys = ("product_ns", "attention_ns", "elementwise_ns", "host_ns")
        self.parts = [busiest[key] / 1e9 / x for key, x in zip(keys, figures, strict=False)]
        passes = run.step["global_batch"] / layout["dp"] / layout["micro_batch"]
        self.with_bubble = 1 + (layout["pp"] - 1) / (passes * layout["interleave"])
        self.rest = answer["time_ns"] / 1e9 - self.computing(figures)

    def computing(self, figures: Figures) -> float:
        product, attention, elementwise, host = self.parts
        kernels = product * figures[0] + attention * figures[1] + elementwise * figures[2]
        return float(self.with_bubble * max(kernels, host * figures[3]) + figures[4])

    def error(self, figures: Figures) -> float:
        return abs(float(self.rest + self.computing(figures)) / self.run.seconds - 1)


def distance(first: Figures, second: Figures) -> float:
    figures = zip(PULLS, first, second, strict=True)
    return sum(pull * abs(math.log(a / b)) for pull, a, b in figures)


def fit_stack(groups: list[Group], runs: list[Linearised]) -> Fit:
    # A model with many runs must not outvote the others, and small runs count for less.
    counts = Counter((one.group, one.run.model) for one in runs)
    weighted = defaultdict(list)
    for one in runs:
        weight = (1 if one.run.devices >= LARGE else 0.3) / counts[one.group, one.run.model] ** 0.5
        weighted[one.group].append((weight, one))

    def loss(fit: dict[Group | None, Figures]) -> float:
        total = distance(fit[None], START)
        for group in groups:
            total += distance(fit[group], fit[None])
            total += sum(weight * one.error(fit[group]) for weight, one in weighted[group])
        return total

    # None stands for the stack as a whole.
    everything: list[Group | None] = [None, *groups]
    fit = {group: list(START) for group in everything}
    best = loss(fit)
    singles = [[(k, sign)] for k in range(len(START)) for sign in (1, -1)]
    trades = [[(k, 1), (j, -1)] for k in range(3) for j in range(3) if j != k]
    for step in (2, 1.4, 1.2, 1.1, 1.05, 1.02, 1.01):
        improved = True
        while improved:
            improved = False
            for moved in [everything, *([group] for group in everything)]:
                for move in singles + trades:
                    tried = {group: list(figures) for group, figures in fit.items()}
                    for group in moved:
                        for k, sign in move:
                            # Products take most of the time, so they move the least.
                            power = sign / 4 if k == 0 else sign
                            tried[group][k] = max(LEAST[k], tried[group][k] * step**power)
                    if (tried_loss := loss(tried)) < best - 1e-4:
                        fit, best, improved = tried, tried_loss, True
    return {group: fit[group] for group in groups}


def fit_without(stack: str, model: str | None, runs: list[Linearised]) -> Fit:
    kept = [one for one in runs if one.run.stack == stack and one.run.model != model]
    kept = [one for one in kept if one.run.framework not in UNFITTED_FRAMEWORKS]
    return fit_stack([group for group in GROUPS if group.stack == stack], kept)


def fit_all(podsim: Path, runs: list[Run]) -> tuple[Fit, list[Linearised]]:
    fit = {group: START for group in GROUPS}
    for _ in range(ROUNDS):
        figures = [fit[group_of(run)] for run in runs]
        answers = simulate(podsim, runs, [overheads_of(r.stack, fit[group_of(r)]) for r in runs])
        linearised = [Linearised(*one) for one in zip(runs, figures, answers, strict=True)]
        for stack in dict.fromkeys(group.stack for group in GROUPS):
            fit |= fit_without(stack, None, linearised)
    return fit, linearised


def write_stacks(fit: Fit, path: Path) -> None:
    entries = []
    for group, figures in fit.items():
        devices = textwrap.fill(
            json.dumps(vars(group))[:-1], 112, subsequent_indent="   ", break_on_hyphens=False
        )
        overheads = json.dumps(overheads_of(group.stack, figures))
        entries.append(f'{devices},\n   "overheads": {overheads}}}')
    heading = "// Written by tools/calibration/fit_stacks.py. docs/training.md names the sources.\n"
    path.write_text(heading + "[\n  " + ",\n  ".join(entries) + "\n]\n")


def report(runs: list[Run], answers: list[Json]) -> float:
    """Prints the errors, and returns the mean over the stacks of those on many devices."""
    errors = defaultdict(list)
    of_stack = defaultdict(list)
    for run, answer in zip(runs, answers, strict=True):
        error = abs(answer["time_ns"] / 1e9 / run.seconds - 1)
        errors[run.framework, run.device, run.devices >= LARGE].append(error)
        if run.devices >= LARGE:
            of_stack[run.stack].append(error)
    for (framework, device, is_large), own in sorted(errors.items()):
        size = f"from {LARGE} devices" if is_large else "on fewer"
        print(f"{framework:28}{device:10}{size:16}{len(own):4} runs {statistics.mean(own):6.1%}")
    means = {stack: statistics.mean(own) for stack, own in of_stack.items()}
    print(f"from {LARGE} devices:", ", ".join(f"{name} {mean:.1%}" for name, mean in means.items()))
    return float(statistics.mean(means.values()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("podsim", type=Path)
    parser.add_argument("steps", type=Path, help="the published runs, in JSON Lines")
    parser.add_argument("--out", type=Path, help="fit, and write a new stacks.json here")
    parser.add_argument("--svg", type=Path, help="plot the errors in this file")
    parser.add_argument("--max-error", type=float, default=12, help="in percent; default: 12")
    parser.add_argument("--least-fitting", type=float, default=90, help="in percent; default: 90")
    options = parser.parse_args()
    runs = read_runs(options.steps)
    overheads: list[Json] = [{} for _ in runs]
    if options.out:
        fit, linearised = fit_all(options.podsim, runs)
        write_stacks(fit, options.out)
        models = dict.fromkeys((run.stack, run.model) for run in runs)
        unseen = {key: fit_without(*key, linearised) for key in models}
        overheads = [overheads_of(r.stack, unseen[r.stack, r.model][group_of(r)]) for r in runs]
    print("With each run's model left out of the fit:" if options.out else "As podsim has them:")
    answers = simulate(options.podsim, runs, overheads)
    error = report(runs, answers)
    stated = [a for run, a in zip(runs, answers, strict=True) if run.states_configuration]
    fitting = sum(answer["memory"]["fits"] for answer in stated)
    print(f"mean {error:.1%}; {fitting} of the {len(stated)} runs that state their layout fit")
    if options.svg:
        options.svg.write_text(plot_steps(runs, answers))
    fits_enough = 100 * fitting >= options.least_fitting * len(stated)
    return 0 if 100 * error <= options.max_error and fits_enough else 1


if __name__ == "__main__":
    raise SystemExit(main())
