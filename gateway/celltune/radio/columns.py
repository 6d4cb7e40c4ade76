"""The CSV columns that describe a connection, the same for predicting and for training."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from celltune.radio.link import READING_RANGES, check_reading, parse_operator
from celltune.radio.modules import find_module
from celltune.radio.profile import MAX_PAYLOAD_BYTES
from celltune.radio.settings import parse_rai
from celltune.tables import Block, Table, is_missing

LINK_COLUMNS = ("module", "operator", *READING_RANGES)
CONNECTION_COLUMNS = (*LINK_COLUMNS, "payload_bytes", "rai")

# What modems print for "no reading", as it is and divided by ten.
_SENTINELS = {"ecl": (255,), "rsrp_dbm": (-32768, -3276.8), "tx_power_dbm": (-32768, -3276.8)}


def connection_parsers(table: Table) -> dict[str, Callable[[str], Any]]:
    """A parser for each column. Blank text reads as None, and a blank number as NaN."""
    return {
        "module": lambda cell: None if is_missing(cell) else find_module(cell).name,
        "operator": lambda cell: None if is_missing(cell) else parse_operator(cell),
        **{reading: partial(_reading, table, reading) for reading in READING_RANGES},
        "payload_bytes": partial(_payload_bytes, table),
        "rai": lambda cell: "none" if is_missing(cell) else parse_rai(cell),
    }


def read_connections(block: Block) -> dict[str, list[Any]]:
    parsers = connection_parsers(block.table)
    return {key: block.parse(key, parser) for key, parser in parsers.items()}


def _reading(table: Table, reading: str, cell: str) -> float:
    value = table.number(cell)
    if math.isnan(value) or value in _SENTINELS[reading]:
        return math.nan
    check_reading(reading, value)
    return value


def _payload_bytes(table: Table, cell: str) -> float:
    value = table.number(cell, whole=True)
    if value < 1 or value > MAX_PAYLOAD_BYTES:
        raise ValueError(f"{value:g} must be between 1 and {MAX_PAYLOAD_BYTES}")
    return value
