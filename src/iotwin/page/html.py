"""A Page as one HTML file that works offline and prints."""

import io
import re
import warnings
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import matplotlib
from cycler import cycler
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

from iotwin.page.blocks import PALETTE, Chart, Page, text_of, tone_of
from iotwin.support.text import legible

MAX_TABLE_ROWS = 1000
_CHART_WIDTH = 9.0
_CHART_STYLE = {
    "svg.fonttype": "none",
    "font.size": 9,
    "text.parse_math": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa1ab",
    "axes.axisbelow": True,
    "grid.color": "#e6e8ec",
    "legend.frameon": False,
    "savefig.dpi": 130,
}


def render_html(page: Page) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(
        files(__package__).joinpath("page.html.j2").read_text("utf-8")
    )
    html = template.render(
        page=page,
        svg=_svg,
        kind=lambda block: type(block).__name__,
        text_of=text_of,
        tone_of=tone_of,
        most_rows=MAX_TABLE_ROWS,
        version=version("iotwin"),
    )
    return legible(html)


def _make_legible(figure: Figure) -> None:
    """Labels may hold paths. Those of ticks are made anew when the figure is saved."""
    for label in figure.findobj(Text):
        label.set_text(legible(label.get_text()))
    for axis in figure.findobj(Axis):
        formatter: Any = axis.get_major_formatter()
        formatter.format_ticks = lambda ticks, plain=formatter.format_ticks: legible(plain(ticks))


def _svg(chart: Chart) -> Markup:
    style = _CHART_STYLE | {"svg.hashsalt": chart.caption}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        # The browser draws the text, so glyphs that matplotlib's own font lacks do not matter.
        warnings.filterwarnings("ignore", message="Glyph")
        figure = Figure(figsize=(_CHART_WIDTH, chart.height), layout="constrained")
        chart.draw(figure)
        _make_legible(figure)
        text = io.StringIO()
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    svg = text.getvalue()
    # Inside HTML an SVG needs no prologue or namespaces, and its style sheet would leak out.
    svg = re.sub(r' xmlns(?::\w+)?="[^"]*"', "", svg[svg.index("<svg") :], count=2)
    return Markup(re.sub(r"<style.*?</style>", "", svg, count=1, flags=re.DOTALL))
