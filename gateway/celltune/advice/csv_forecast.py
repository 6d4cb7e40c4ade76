"""A table of connections to the same table with forecasts, as CSV text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from celltune.advice.features import QUANTITIES, STATISTICS, Floats, encode
from celltune.advice.predictor import Predictor
from celltune.radio.columns import CONNECTION_COLUMNS, read_connections
from celltune.tables import Table

FORECAST_COLUMNS = (
    *(
        quantity if statistic == "mean" else f"{quantity}_{statistic}"
        for quantity in QUANTITIES
        for statistic in STATISTICS
    ),
    "extrapolated",
)
_DIGITS = 6
_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?|-")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def forecast_csv(predictor: Predictor, table: Table) -> Iterator[str]:
    """The header, then one piece of text for each block of rows."""
    table.require(CONNECTION_COLUMNS)
    # A file's own `energy_j` is a measurement, worth keeping beside the forecast.
    titles = [
        key if key in CONNECTION_COLUMNS else f"input_{key}" if key in FORECAST_COLUMNS else title
        for key, title in zip(table.keys, table.titles, strict=True)
    ]
    yield ",".join(map(_as_text, [*titles, *FORECAST_COLUMNS])) + "\n"
    for block in table.blocks():
        connections = read_connections(block)
        features = encode(predictor.card.domain, connections)
        echoed = [
            _echo(cells, connections.get(key))
            for key, cells in zip(table.keys, block.columns, strict=True)
        ]
        forecasts = _format(predictor.forecast(features).reshape(len(features), -1))
        marks = np.where(predictor.coverage.gaps(features).any(), "true\n", "false\n").tolist()
        yield "".join(map(",".join, zip(*echoed, forecasts, marks, strict=True)))


def _echo(cells: Sequence[str], values: Sequence[Any] | None) -> Iterable[str]:
    """Cells as they came, but with a point for a decimal comma."""
    is_numeric = values is not None and isinstance(values[0], float)
    texts = {
        cell: _as_text(cell.strip().replace(",", ".") if is_numeric else cell.strip())
        for cell in set(cells)
    }
    return map(texts.__getitem__, cells)


def _as_text(cell: str) -> str:
    """One CSV cell that a spreadsheet will not run as a formula."""
    if cell.startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(cell):
        cell = "'" + cell
    if re.search('[,"\r\n]', cell):
        return '"' + cell.replace('"', '""') + '"'
    return cell


def _format(values: Floats) -> list[str]:
    """Each row as comma-separated numbers. A JSON encoder does that several times faster."""
    scale = 10 ** np.maximum(_DIGITS - 1 - np.floor(np.log10(values)), 0)
    text = msgspec.json.encode((np.round(values * scale) / scale).tolist()).decode()
    return text[2:-2].replace("null", "").split("],[")
