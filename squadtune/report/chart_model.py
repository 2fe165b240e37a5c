"""A chart as plain data. The report draws it with Plotly, and figures/ with Matplotlib."""

from dataclasses import dataclass, field
from typing import Literal

# The colours by role. The page's dark theme has its own for "ink", which is that of the text.
COLOURS = {
    "blue": "#3b82d6",
    "grey": "#9aa0a6",
    "orange": "#e07b1a",
    "red": "#d6453b",
    "green": "#3f9e6b",
    "ink": "#1f2328",
}
MORE_COLOURS = "#3b82d6", "#3f9e6b", "#d6453b", "#9467bd", "#17becf", "#bcbd22", "#e377c2", "#8c564b", "#9aa0a6"

Number = float | None  # None breaks a line.


@dataclass(frozen=True)
class Axis:
    title: str = ""
    log: bool = False
    ticks: dict[float, str] | None = None  # By place. None: whatever suits the values.
    limits: tuple[float, float] | None = None
    from_zero: bool = False


@dataclass
class Series:
    """Its lists have one entry a point."""

    kind: Literal["lines", "dots", "crosses", "diamonds", "steps", "bars", "labels"]
    colour: str = COLOURS["blue"]
    name: str = ""  # For the legend.
    width: float = 1.2
    x: list[Number] = field(default_factory=list)
    y: list[Number] = field(default_factory=list)
    trials: list[int | None] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # A tooltip, or the text of a label.
    margins: list[float] | None = None  # Of x.
    shades: list[float] | None = None  # Scores, which colour the points.

    def add(self, x: Number, y: Number, note: str = "", trial: int | None = None) -> None:
        self.x.append(None if x is None else float(f"{x:.6g}"))
        self.y.append(None if y is None else float(f"{y:.6g}"))
        self.notes.append(note)
        self.trials.append(trial)

    def end_line(self) -> None:
        self.add(None, None)


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    series: list[Series]
    title: str = ""
    rules: list[float] = field(default_factory=list)  # Where dotted upright lines stand.
    height: int = 300  # In pixels.


@dataclass(frozen=True)
class Panel:
    """Charts that belong together, under one caption."""

    caption: str
    charts: list[Chart]
    columns: int = 1
