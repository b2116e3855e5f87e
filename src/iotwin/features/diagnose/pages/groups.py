"""The tables of users, programs and file systems, and the course of the loss over time."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from iotwin.features.diagnose.folder.groups import KEYS, UNDATED, Group, Grouping
from iotwin.features.diagnose.folder.survey import Survey
from iotwin.page.blocks import BAD_COLOUR, IDLE_COLOUR, WRITE_COLOUR, Block, Chart, Section, Table
from iotwin.page.words import shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LISTED_GROUPS, _LONGEST_NAME = 500, 40
# For each period: the letters of its first day that name it, and about how many days it has.
_PERIODS = {"day": (10, 1), "week": (10, 7), "month": (7, 30), "year": (4, 365)}
_COLUMNS = (
    "Losing counts the jobs that could save time. In I/O, Unexplained and Lost are node-hours, and "
    "the share is of all node-hours."
)
_TRENDS = {
    "rising": "The share of node-hours that is lost is rising.",
    "falling": "The share of node-hours that is lost is falling.",
    "unclear": "The share of node-hours that is lost shows no clear rise or fall.",
    None: "There are too few periods to tell a trend; it takes six with jobs.",
}


def hours_text(hours: float) -> str:
    if hours >= 100 or not hours:
        return f"{hours:,.0f}"
    return f"{hours:.3g}" if hours >= 0.001 else "<0.001"


def group_json(group: Group) -> dict[str, Any]:
    return {**group.names, **vars(group.sums), "trend": group.trend}


def groups_json(survey: Survey) -> list[dict[str, Any]]:
    return [
        {"by": ",".join(keys), **dict.fromkeys(KEYS), **group_json(group)}
        for keys, groups in survey.groups.items()
        for group in groups
    ]


def group_sections(survey: Survey) -> list[Section]:
    sections: list[Section] = []
    for keys, groups in survey.groups.items():
        if groups and keys != ("period",):
            shown = 10 if survey.view.grouping == Grouping() else 50
            blocks = _table(groups, survey.period, shown)
            if "file_system" in keys and any(len(entry.counted) > 1 for entry in survey.ranked):
                blocks.append(
                    "A job that used several file systems is in the row of each, with all its "
                    "node-hours, but with only the I/O and the loss that belong there."
                )
            blocks += [_COLUMNS] * (not sections)
            titles = (survey.period if key == "period" else key.replace("_", " ") for key in keys)
            sections.append(Section(f"By {' and '.join(titles)}", blocks))
    return sections


def trend_section(survey: Survey) -> Section:
    is_asked = ("period",) in survey.groups
    if len(survey.periods) < (1 if is_asked else 2):
        return Section("Over time", [])
    zone = "Each job counts where it started, in this machine's time zone."
    return Section(
        f"Over time, by {survey.period}",
        [
            *_trend_chart(survey),
            *_table(survey.periods[::-1], survey.period, _LISTED_GROUPS if is_asked else 12),
            f"{_TRENDS[survey.total.trend]} {zone}",
        ],
    )


def _table(groups: Sequence[Group], period: str, in_terminal: int) -> list[Block]:
    def names(group: Group) -> dict[str, str]:
        cells = {
            key.replace("_", " ").capitalize(): shortened(name, _LONGEST_NAME)
            for key, name in group.names.items()
        }
        if day := cells.pop("Period", None):
            title = "Week from" if period == "week" else period.capitalize()
            cells[title] = day if day == UNDATED else day[: _PERIODS[period][0]]
        return cells

    has_trends = any(group.trend for group in groups)
    rows = [
        names(group)
        | {
            "Jobs": f"{group.sums.jobs:,}",
            "Losing": f"{group.sums.jobs_losing:,}",
            "Node-hours": hours_text(group.sums.node_hours),
            "In I/O": hours_text(group.sums.io_node_hours),
            "Unexplained": hours_text(group.sums.unexplained_node_hours),
            "Lost": hours_text(group.sums.node_hours_lost),
            "Share lost": f"{group.sums.share_lost:.1%}",
            "Main cause": group.sums.worst or "-",
        }
        | ({"Trend": group.trend or "-"} if has_trends else {})
        for group in groups[:_LISTED_GROUPS]
    ]
    rest = f"These are the first {len(rows):,} rows of {len(groups):,}; --export writes them all."
    return [Table.of(rows, in_terminal), *[rest] * (len(rows) < len(groups))]


def _trend_chart(survey: Survey) -> list[Chart]:
    dated = [group for group in survey.periods if group.names["period"] != UNDATED]

    def draw(figure: "Figure") -> None:
        amounts, shares = figure.subplots(2, sharex=True, height_ratios=(2, 1))
        days = [date.fromisoformat(group.names["period"]) for group in dated]
        width = timedelta(0.8 * _PERIODS[survey.period][1])
        in_io = [group.sums.io_node_hours for group in dated]
        lost = [group.sums.node_hours_lost for group in dated]
        rest = [group.sums.unexplained_node_hours for group in dated]
        amounts.bar(days, in_io, width, color=IDLE_COLOUR, label="in I/O")
        amounts.bar(days, rest, width, bottom=lost, color=WRITE_COLOUR, label="unexplained")
        amounts.bar(days, lost, width, color=BAD_COLOUR, label="lost")
        amounts.set(ylabel="Node-hours")
        percent = [100 * group.sums.share_lost for group in dated]
        shares.plot(days, percent, "o-", color=BAD_COLOUR, markersize=3)
        shares.set(ylabel="Share lost, %", ylim=(0, None))
        shares.tick_params(axis="x", labelrotation=20)
        figure.legend(loc="outside upper right", ncols=3)

    caption = f"Node-hours in I/O in each {survey.period}, and the share of all that was lost."
    return [Chart(caption, draw, 3.6)] * bool(dated)
