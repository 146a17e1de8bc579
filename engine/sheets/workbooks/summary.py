"""The `Summary` sheet of a results workbook: which run it was, its counts with a chart, and errors by cause."""

from decimal import Decimal
from typing import NamedTuple

from openpyxl.chart import BarChart, Reference
from openpyxl.chart.label import DataLabelList
from openpyxl.chart.marker import DataPoint
from openpyxl.chart.shapes import GraphicalProperties

from engine.sheets.workbooks.shapes import ResultsSheet
from engine.sheets.workbooks.xlsx import HEADER, Look, Row, Sheet


class Colours(NamedTuple):
    cell: Look
    bar: str


STATE_COLOURS = {
    "succeeded": Colours(Look("14532D", "D1F0D9"), "2E9E5B"),
    "failed": Colours(Look("8A1C1C", "FAD4D4"), "D64545"),
    "unknown": Colours(Look("6B4700", "FDE9B8"), "E8A317"),
    "skipped": Colours(Look("44484F", "E7E9EC"), "9AA1AB"),
    "cancelled": Colours(Look("4B2C7F", "E6DDF5"), "8565C4"),
    "pending": Colours(Look("17406D", "D9E8F8"), "4A8FD9"),
}

_BOLD = Look(bold=True)
_HEADERS = {0: HEADER, 1: HEADER._replace(align="right"), 2: HEADER._replace(align="right")}
_FIGURES = {1: "#,##0", 2: "0.0%"}


def add_summary(sheet: Sheet, results: ResultsSheet) -> None:
    counts = {state: results.counts.get(state, 0) for state in STATE_COLOURS}
    if not counts["pending"]:
        del counts["pending"]
    total = sum(counts.values())

    def add_figures(label: str, count: int, looks: dict[int, Look]) -> None:
        share = round(Decimal(count) / total, 8) if total else None
        sheet.add(Row([label, count, share], _FIGURES, looks))

    longest_cause = max((len(cause) for cause, _ in results.causes), default=0)
    sheet.set_widths([min(max(longest_cause + 2, 30), 100), 12, 10, 3])
    sheet.worksheet.sheet_view.showGridLines = False
    sheet.worksheet.page_setup.orientation = "landscape"
    sheet.add(Row([results.title or results.workflow or "Results"], looks={0: Look("1F3864", bold=True, size=16)}))
    for label, value in ("Workflow", results.workflow), ("Run", results.run), ("File", results.file):
        if value:
            sheet.add(Row([f"{label}: {value}"], looks={0: Look("44484F")}))

    sheet.add(Row([]))
    sheet.add(Row(["Status", "Rows", "Share"], looks=_HEADERS))
    _add_chart(sheet, list(counts))
    for state, count in counts.items():
        add_figures(state, count, {0: STATE_COLOURS[state].cell})
    add_figures("total", total, dict.fromkeys(range(3), _BOLD))

    if results.causes:
        sheet.add(Row([]))
        sheet.add(Row(["Errors by cause", "Rows", "Share"], looks=_HEADERS))
        for cause, count in sorted(results.causes, key=lambda pair: -pair[1]):
            add_figures(cause, count, {})


def _add_chart(sheet: Sheet, states: list[str]) -> None:
    """Of the counts under the header that was just added."""
    header, last = sheet.last_row, sheet.last_row + len(states)
    chart = BarChart()
    chart.add_data(Reference(sheet.worksheet, min_col=2, min_row=header, max_row=last), titles_from_data=True)
    chart.set_categories(Reference(sheet.worksheet, min_col=1, min_row=header + 1, max_row=last))
    chart.series[0].dPt = [
        DataPoint(idx=index, spPr=GraphicalProperties(solidFill=STATE_COLOURS[state].bar))
        for index, state in enumerate(states)
    ]
    chart.dataLabels = DataLabelList(
        showVal=True, showSerName=False, showCatName=False, showLegendKey=False, showPercent=False
    )
    chart.legend = None
    chart.gapWidth = 60
    chart.x_axis.delete = False  # left unsaid, Excel hides an axis
    chart.y_axis.delete = True
    chart.y_axis.majorGridlines = None
    chart.y_axis.scaling.min = 0
    sheet.worksheet.add_chart(chart, f"E{header}")
