"""Draws the cost of a create against the size of the directory, as SVG."""

import math

from context import curve_row
from results import Results

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 790, 380, 80, 220, 44, 40
DECADES = range(3, 9)
COST_DECADES = range(-1, 5)
LABEL_HEIGHT = 15
LINES = {
    "scanning": ("no index, in process: empty files", "#999999"),
    "ext4": ("ext4: files of 1,000 bytes", "#d55e00"),
    "volume": ("bigdir, mounted: files of 1,000 bytes", "#0072b2"),
    "in process": ("bigdir, in process: empty files", "#009e73"),
}


def x_of(entries: float) -> float:
    return LEFT + (math.log10(entries) - DECADES[0]) / (len(DECADES) - 1) * (WIDTH - LEFT - RIGHT)


def y_of(cost: float) -> float:
    share = (math.log10(cost) - COST_DECADES[0]) / (len(COST_DECADES) - 1)
    return HEIGHT - BOTTOM - share * (HEIGHT - TOP - BOTTOM)


def text(x: float, y: float, words: str, anchor: str, colour: str = "#333333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def line(points: list[tuple[float, float]], colour: str, width: int) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def draw(groups: list[Results]) -> str:
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(
            LEFT,
            22,
            "Time to create one more file, by the number already in the directory",
            "start",
        ),
    ]
    for decade in COST_DECADES:
        y = y_of(10**decade)
        parts += [
            line([(LEFT, y), (WIDTH - RIGHT, y)], "#e0e0e0", 1),
            text(LEFT - 8, y + 4, f"{10**decade:,} µs", "end"),
        ]
    parts += [
        text(x_of(10**decade), HEIGHT - BOTTOM + 20, f"{10**decade:,}", "middle")
        for decade in DECADES
    ]
    ends = []
    for column, (label, colour) in LINES.items():
        points = [
            (x_of(10**decade), y_of(cost))
            for decade in DECADES
            for results in groups
            if (cost := results.median(curve_row(10**decade), column))
        ]
        if points:
            parts.append(line(points, colour, 3))
            ends.append((points[-1], label, colour))
    baseline = 0.0
    for (x, y), label, colour in sorted(ends, key=lambda end: end[0][1]):
        baseline = max(y + 2, baseline + LABEL_HEIGHT)
        parts.append(text(x + 8, baseline, label, "start", colour))
    return "\n".join([*parts, "</svg>\n"])
