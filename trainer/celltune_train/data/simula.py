"""The Simula study's files, as published."""

import math
import re
from collections import Counter
from functools import partial

import pandas as pd

from celltune.radio.columns import connection_parsers
from celltune.radio.link import READING_RANGES
from celltune.radio.timers import ACTIVE_TIMER, TAU, TimerCoding
from celltune.tables import Block, is_missing
from celltune_train.data.canonical import blank, parse_run

CREDIT = (
    "Michelinakis, Al-Selwi, Capuzzo, Zanella, Mahmood and Elmokashfi, "
    "IEEE Internet of Things Journal 8(2), 2021. Published without a licence."
)

POOLED_KEYS = ("energyconsumption", "ms", "ecl_median")
CONNECTION_KEYS = (*POOLED_KEYS, "measurement_id", "module", "operator", "psize")
KEYS = (*CONNECTION_KEYS, "code", "rsrp_median", "tx_power_median", "rtt_median")

# No connection is this short, and no idle burst this long.
_LONGEST_BURST_S = 1.0


def read_connections(block: Block, blanked: Counter[str]) -> pd.DataFrame:
    """One connection a row, with its run, module and operator."""
    parsers = connection_parsers(block.table)
    # In these runs only the first connection is an uplink; the others fetch queued downlinks.
    is_downlink_test = pd.Series(block.cells("note")).str.casefold().str.startswith("downlink(")
    is_downlink = is_downlink_test & (_numbers(block, "con_idle_statenumber") > 1)
    runs = block.parse("measurement_id", parse_run)
    return read_pooled(block, blanked).assign(
        kind=is_downlink.map({True: "downlink", False: "connection"}),
        run=pd.Series(runs),
        module=block.parse("module", parsers["module"]),
        operator=block.parse("operator", parsers["operator"]),
        payload_bytes=block.parse("psize", parsers["payload_bytes"]),
        rai=block.parse("code", parsers["rai"]),
        rsrp_dbm=_reading(_numbers(block, "rsrp_median") / 10, "rsrp_dbm", blanked),
        tx_power_dbm=_reading(_numbers(block, "tx_power_median") / 10, "tx_power_dbm", blanked),
        rtt_s=_numbers(block, "rtt_median").where(lambda rtt_s: rtt_s > 0),
    )


def read_pooled(block: Block, blanked: Counter[str]) -> pd.DataFrame:
    """Paging bursts and connections mixed, with nothing to say where they came from."""
    duration_s = _numbers(block, "ms") / 1000
    return pd.DataFrame(
        {
            "kind": (duration_s < _LONGEST_BURST_S).map({True: "paging", False: "connection"}),
            "energy_j": _numbers(block, "energyconsumption"),
            "connected_s": duration_s,
            "ecl": _reading(_numbers(block, "ecl_median"), "ecl", blanked),
            "active_timer_s": block.parse("active_timer", partial(timer_s, ACTIVE_TIMER)),
            "tau_s": block.parse("tau", partial(timer_s, TAU)),
        }
    )


def timer_s(coding: TimerCoding, cell: str) -> float:
    """Decode bits that have been through a spreadsheet: `101`, `1100000.0`, `00000101(10 s)`."""
    if is_missing(cell):
        return math.nan
    match = re.fullmatch(r"([01]{1,8})(?:[.,]0+)?\s*(?:\(.*\))?", cell)
    if not match:
        raise ValueError(f"{cell[:40]!r} is no timer code. Write its eight bits, as in 00100010")
    duration_s = coding.decode_s(match[1].zfill(8))
    return math.nan if duration_s is None else duration_s


def _numbers(block: Block, key: str) -> "pd.Series[float]":
    return pd.Series(block.parse(key, block.table.number))


def _reading(values: "pd.Series[float]", reading: str, blanked: Counter[str]) -> "pd.Series[float]":
    impossible = values.notna() & ~values.between(*READING_RANGES[reading])
    return blank(values, impossible, blanked, f"{reading} is a sentinel or impossible")
