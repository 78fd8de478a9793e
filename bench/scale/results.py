"""Samples by row and column, and the tables made of them."""

import statistics
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Target:
    """A figure, or the ratio of two, and the bound that it should keep."""

    label: str
    cell: tuple[str, str]
    against: tuple[str, str] | None = None
    at_least: float | None = None
    at_most: float | None = None


def short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def markdown(rows: list[list[str]]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


@dataclass
class Results:
    samples: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    targets: dict[str, Target] = field(default_factory=dict)

    def add(self, row: str, column: str, value: float) -> None:
        self.samples.setdefault(row, {}).setdefault(column, []).append(value)

    def expect(self, target: Target) -> None:
        self.targets[target.label] = target

    def median(self, row: str, column: str) -> float | None:
        values = self.samples.get(row, {}).get(column)
        return statistics.median(values) if values else None

    def value_of(self, target: Target) -> float | None:
        """Nothing if a side was not run."""
        value = self.median(*target.cell)
        divisor = self.median(*target.against) if target.against else 1
        return None if value is None or not divisor else value / divisor

    def cell(self, row: str, column: str) -> str:
        """The median, and half the range as a share of it."""
        values = self.samples[row].get(column)
        if not values:
            return ""
        median = statistics.median(values)
        spread = f" ±{(max(values) - min(values)) / 2 / median:.0%}" if len(values) > 1 else ""
        return short(median) + spread

    def table(self) -> str:
        columns = list(dict.fromkeys(name for row in self.samples.values() for name in row))
        rows = [[row, *(self.cell(row, column) for column in columns)] for row in self.samples]
        return markdown([["", *columns], *rows])

    def verdicts(self) -> str:
        rows = []
        for target in self.targets.values():
            value = self.value_of(target)
            if value is None:
                continue
            unit = "×" if target.against else ""
            if target.at_least is not None:
                bound, met = f"≥ {target.at_least:g}", value >= target.at_least
            else:
                assert target.at_most is not None
                bound, met = f"≤ {target.at_most:g}", value <= target.at_most
            rows.append(
                [target.label, short(value) + unit, bound + unit, "yes" if met else "**no**"]
            )
        return markdown([["", "Measured", "Target", "Met"], *rows]) if rows else ""
