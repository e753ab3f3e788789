"""Draws a `Chart` as an SVG or a PNG."""

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from kit.lab.views import View
from kit.pages import drawing
from kit.pages.html import visible

MAX_NAME = 60  # the most characters of a name in a legend
MAX_TICKS = 12
GREY = "#7a828e"
_MARKERS = "os^Dv<"  # so that lines differ by more than colour


def svg(view: View) -> bytes:
    """Draws a chart as an SVG. It has no legend, since the page shows that as text."""
    return drawing.chart(view.x, lambda axes: _draw(axes, view))


def png(view: View) -> bytes:
    def draw(axes: Axes) -> None:
        _draw(axes, view)
        drawn = dict(zip((line.name for line in view.lines), axes.lines, strict=False))
        handles: list[Line2D] = list(drawn.values())
        names = [visible(name)[:MAX_NAME] for name in drawn]
        if view.constant is not None or view.chance:
            handles.append(axes.lines[-1])
            names.append("chance" if view.chance else "best constant")
        axes.legend(handles, names, loc="upper center", bbox_to_anchor=(0.5, -0.25))

    return drawing.chart(view.x, draw, png_title=visible(view.title))


def _draw(axes: Axes, view: View) -> None:
    if view.y == "loss":
        drawing.losses(axes, [(f"C{line.colour}", line.points) for line in view.lines])
        for line, drawn in zip(view.lines, axes.lines, strict=True):
            drawn.set_linestyle("--" if line.dashed else "-")
        return
    points = [point for line in view.lines for point in line.points] + view.chance
    xs, ys = sorted({x for x, _ in points}.union(view.trained or ())), [y for _, y in points]
    even = view.trained is not None or len(xs) <= MAX_TICKS  # depths and sizes tend to double
    even &= view.x != "Step"
    places = {x: place if even else x for place, x in enumerate(xs)}
    for line in view.lines:
        axes.plot(
            [places[x] for x, _ in line.points],
            [y for _, y in line.points],
            color=f"C{line.colour}",
            linestyle="--" if line.dashed else "-",
            marker=_MARKERS[line.colour % len(_MARKERS)] if len(line.points) < drawing.FEW else "",
            markersize=5,
            clip_on=False,
        )
    for depth in view.trained or ():
        axes.axvspan(places[depth] - 0.5, places[depth] + 0.5, color=GREY, alpha=0.15, linewidth=0)
    if not even:
        drawing.whole_numbers(axes)
    else:
        shown = xs[:: -(-len(xs) // MAX_TICKS)]
        axes.set_xticks([places[x] for x in shown], [f"{x:g}" for x in shown])
    if view.chance:
        at, shares = [places[x] for x, _ in view.chance], [share for _, share in view.chance]
        axes.plot(at, shares, color=GREY, linestyle=":", linewidth=1.5, marker="_", clip_on=False)
    if view.constant is not None:
        axes.axhline(view.constant, color=GREY, linestyle=":", linewidth=1.5)
    if view.y == "accuracy":
        drawing.percent(axes, max(*ys, view.constant or 0))
    else:
        axes.set_ylim(min(0, *ys), max(1, 1.1 * max(ys)))
