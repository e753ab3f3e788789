"""Draws a `Chart` as an SVG or a PNG."""

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from kit.lab.charts import Chart
from kit.pages import drawing
from kit.pages.html import visible

MAX_NAME = 60  # the most characters of a name in a legend
MAX_TICKS = 12
GREY = "#7a828e"
_MARKERS = "os^Dv<"  # so that lines differ by more than colour


def svg(chart: Chart) -> bytes:
    """Draws a chart as an SVG. It has no legend, since the page shows that as text."""
    return drawing.chart(chart.x, lambda axes: _draw(axes, chart))


def png(chart: Chart) -> bytes:
    def draw(axes: Axes) -> None:
        _draw(axes, chart)
        drawn = dict(zip((line.name for line in chart.lines), axes.lines, strict=False))
        handles: list[Line2D] = list(drawn.values())
        names = [visible(name)[:MAX_NAME] for name in drawn]
        if chart.constant is not None or chart.chance:
            handles.append(axes.lines[-1])
            names.append("chance" if chart.chance else "best constant")
        axes.legend(handles, names, loc="upper center", bbox_to_anchor=(0.5, -0.25))

    return drawing.chart(chart.x, draw, png_title=visible(chart.title))


def _draw(axes: Axes, chart: Chart) -> None:
    if chart.y == "loss":
        drawing.losses(axes, [(f"C{line.colour}", line.points) for line in chart.lines])
        for line, drawn in zip(chart.lines, axes.lines, strict=True):
            drawn.set_linestyle("--" if line.dashed else "-")
        return
    points = [point for line in chart.lines for point in line.points] + chart.chance
    xs, ys = sorted({x for x, _ in points}.union(chart.trained or ())), [y for _, y in points]
    even = chart.trained is not None or len(xs) <= MAX_TICKS  # depths and sizes tend to double
    even &= chart.x != "Step"
    places = {x: place if even else x for place, x in enumerate(xs)}
    for line in chart.lines:
        axes.plot(
            [places[x] for x, _ in line.points],
            [y for _, y in line.points],
            color=f"C{line.colour}",
            linestyle="--" if line.dashed else "-",
            marker=_MARKERS[line.colour % len(_MARKERS)] if len(line.points) < drawing.FEW else "",
            markersize=5,
            clip_on=False,
        )
    for depth in chart.trained or ():
        axes.axvspan(places[depth] - 0.5, places[depth] + 0.5, color=GREY, alpha=0.15, linewidth=0)
    if not even:
        drawing.whole_numbers(axes)
    else:
        shown = xs[:: -(-len(xs) // MAX_TICKS)]
        axes.set_xticks([places[x] for x in shown], [f"{x:g}" for x in shown])
    if chart.chance:
        at, shares = [places[x] for x, _ in chart.chance], [share for _, share in chart.chance]
        axes.plot(at, shares, color=GREY, linestyle=":", linewidth=1.5, marker="_", clip_on=False)
    if chart.constant is not None:
        axes.axhline(chart.constant, color=GREY, linestyle=":", linewidth=1.5)
    if chart.y == "accuracy":
        drawing.percent(axes, max(*ys, chart.constant or 0))
    else:
        axes.set_ylim(min(0, *ys), max(1, 1.1 * max(ys)))
