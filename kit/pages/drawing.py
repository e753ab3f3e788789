"""Charts sized for a phone, in colours that suit a light page and a dark one."""

import io
import threading
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import matplotlib
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

FEW = 20  # a line with fewer points than this gets markers
_STYLE = matplotlib.rc_params_from_file(
    Path(__file__).with_suffix(".mplstyle"), use_default_template=False
)
COLOURS: list[str] = _STYLE["axes.prop_cycle"].by_key()["color"]
_drawing = threading.Lock()  # Matplotlib is not thread-safe


def chart(label: str, draw: Callable[[Axes], None], *, png_title: str | None = None) -> bytes:
    """Draws a chart, and returns it as an SVG or, if `png_title` is given, as a titled PNG."""
    with _drawing, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a user's label may be in any script
        figure, out = Figure(figsize=(5, 2.8)), io.BytesIO()
        axes = figure.add_axes((0.13, 0.18, 0.83, 0.78), xlabel=label)
        axes.xaxis.set_label_coords(0.5, -0.15)  # automatic placement would need a second layout
        axes.yaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
        draw(axes)
        if png_title is None:
            figure.savefig(out, format="svg", transparent=True, metadata={"Date": None})
        else:
            axes.set_title(png_title, color="black")
            figure.savefig(out, format="png", dpi=200, bbox_inches="tight")
    return out.getvalue()


def percent(axes: Axes, highest: float) -> None:
    axes.set_ylim(0, min(1.03, max(1.15 * highest, 0.01)))
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")


def whole_numbers(axes: Axes) -> None:
    locator = ticker.MaxNLocator(4, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter("{x:,.0f}")


def losses(axes: Axes, curves: Sequence[tuple[str, Sequence[tuple[float, float]]]]) -> None:
    """Plots loss curves. Each curve is a colour and a list of (step, loss) points."""
    every: list[float] = []
    for colour, points in curves:
        bounded = [min(max(loss, -1e30), 1e30) for _, loss in points]  # a file can report any loss
        marker = "o" if len(points) < FEW else ""
        axes.plot([step for step, _ in points], bounded, color=colour, marker=marker)
        every += bounded
    axes.set_ylim(min(0, *every), max(1.1 * max(every), 1e-9))
    axes.yaxis.set_major_formatter("{x:.3g}")
    whole_numbers(axes)
