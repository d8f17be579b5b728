"""Plots simulated over published step times, against the number of devices."""

import math
from html import escape

from published_steps import Json, Run

STACKS = ("megatron", "fsdp", "maxtext")
COLOURS = ("#1f77b4", "#d2691e", "#2e8b57", "#9467bd", "#c2185b", "#777777")
PANEL, WIDTH, TOP, HEIGHT = 330, 265, 90, 200
# The axes span these powers of 2. A point beyond them is drawn on the edge.
MOST_DEVICES, MOST_RATIO = 13, 1.25


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#222") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(words)}</text>'


def height_of(ratio: float) -> float:
    return TOP + HEIGHT * min(1, max(0, (1 - math.log2(ratio) / MOST_RATIO) / 2))


def panel(left: int, stack: str, points: list[tuple[Run, Json]]) -> list[str]:
    def across(devices: int) -> float:
        return left + WIDTH * min(1, math.log2(devices) / MOST_DEVICES)

    shapes = [text(left, 42, stack)]
    for ratio in (0.5, 0.8, 1, 1.25, 2):
        y = height_of(ratio)
        stroke = "#777777" if ratio == 1 else "#dddddd"
        shapes.append(f'<path d="M{left} {y:.0f}h{WIDTH}" stroke="{stroke}"/>')
        shapes.append(text(left - 4, y + 4, str(ratio), "end"))
    shapes += [text(across(n), TOP + HEIGHT + 16, str(n), "middle") for n in (8, 64, 512, 4096)]
    labels = [f"{run.framework.split()[0]} {run.device}" for run, _ in points]
    colours = dict(zip(dict.fromkeys(labels), COLOURS, strict=False))
    for k, (label, colour) in enumerate(colours.items()):
        shapes.append(text(left + k % 2 * 145, 56 + k // 2 * 13, label, colour=colour))
    for label, (run, answer) in zip(labels, points, strict=True):
        y = height_of(answer["time_ns"] / 1e9 / run.seconds)
        place = f'cx="{across(run.devices):.0f}" cy="{y:.0f}"'
        shapes.append(f'<circle {place} r="2" fill="{colours[label]}"/>')
    return shapes


def plot_steps(runs: list[Run], answers: list[Json]) -> str:
    shapes = [text(10, 16, "Simulated over published step time, by the number of devices.")]
    for k, stack in enumerate(STACKS):
        points = [point for point in zip(runs, answers, strict=True) if point[0].stack == stack]
        shapes += panel(45 + k * PANEL, stack, points)
    size = f'width="{PANEL * len(STACKS)}" height="{TOP + HEIGHT + 30}"'
    font = 'font-family="sans-serif" font-size="11"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([start, background, *dict.fromkeys(shapes), "</svg>\n"])
