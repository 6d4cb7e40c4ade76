"""Parsers for the replies of 3GPP TS 27.007. A line that makes no sense reads as unknown."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from celltune.radio.link import parse_operator
from celltune.radio.settings import Timers
from celltune.radio.timers import ACTIVE_TIMER, TAU, Rat, decode_edrx_s, decode_ptw_s

T = TypeVar("T")

EDRX_ACCESS_TYPES: dict[Rat, str] = {"LTE-M": "4", "NB-IoT": "5"}

_STATES = {0: "not searching", 1: "home", 2: "searching", 3: "denied", 5: "roaming"}


@dataclass(frozen=True)
class Registration:
    report_level: int | None
    """The n of AT+CEREG=n. None in an unsolicited line, which lacks it."""
    stat: int
    reject_cause: int | None
    active_timer_s: float | None
    tau_s: float | None

    @property
    def registered(self) -> bool:
        return self.stat in (1, 5)

    @property
    def state(self) -> str:
        return _STATES.get(self.stat, "unknown")


@dataclass(frozen=True)
class Edrx:
    requested_s: float | None = None
    granted_s: float | None = None
    ptw_s: float | None = None


def parse_registrations(lines: Iterable[str]) -> list[Registration]:
    """Every +CEREG line, be it the reply to a query or unsolicited."""
    found = []
    for raw in _raw_fields("+CEREG", lines):
        # Where the reply has a status, the unsolicited form has a wider or quoted area code.
        is_reply = len(raw) > 1 and re.fullmatch("[0-9]{1,2}", raw[1])
        level = _maybe(int, raw.pop(0)) if is_reply else None
        values = _unquote(raw)
        if (stat := _maybe(int, values[0])) is None:
            continue
        # Some modules add a field in the middle, so the rest is counted from the end.
        has_timers = len(values) >= 8
        cause, active, tau = values[-3:] if has_timers else (_at(values, 5), "", "")
        active_s, tau_s = _maybe(ACTIVE_TIMER.decode_s, active), _maybe(TAU.decode_s, tau)
        if tau_s == 0:  # filler, printed when there is no PSM
            active_s, tau_s = active_s or None, None
        found.append(Registration(level, stat, _maybe(int, cause), active_s, tau_s))
    return found


def parse_psm_request(lines: Iterable[str], granted_active_s: float | None = None) -> Timers | None:
    """What AT+CPSMS? says that the modem asks for. It may leave T3324 to the network."""
    if not (values := _last_fields("+CPSMS", lines)):
        return None
    if values[0] != "1":
        return Timers()
    bits = _at(values, 4)
    active_s = _maybe(ACTIVE_TIMER.decode_s, bits) if bits else granted_active_s
    return Timers(active_s, _maybe(TAU.decode_s, _at(values, 3)) or None)


def parse_edrx_request_s(lines: Iterable[str], rat: Rat) -> float | None:
    """What AT+CEDRXS? holds, which a modem may keep after eDRX is switched off."""
    for values in map(_unquote, _raw_fields("+CEDRXS", lines)):
        if values[0] == EDRX_ACCESS_TYPES[rat]:
            return _maybe(lambda bits: decode_edrx_s(bits, rat), _at(values, 1))
    return None


def parse_edrx(lines: Iterable[str], rat: Rat) -> Edrx | None:
    """What AT+CEDRXRDP says is in use."""
    if not (values := _last_fields("+CEDRXRDP", lines)):
        return None
    if values[0] == "0":
        return Edrx()
    requested_s, granted_s = (
        _maybe(lambda bits: decode_edrx_s(bits, rat), _at(values, place)) for place in (1, 2)
    )
    ptw_s = _maybe(lambda bits: decode_ptw_s(bits, rat), _at(values, 3))
    return Edrx(requested_s, granted_s, ptw_s if granted_s else None)


def parse_plmn(lines: Iterable[str]) -> str | None:
    return _maybe(parse_operator, _at(_last_fields("+COPS", lines), 2))


def parse_imei(lines: Iterable[str]) -> str | None:
    matches = (re.fullmatch(r'(?:\+CGSN:\s*)?"?([0-9]{15})"?', line) for line in lines)
    return next((match[1] for match in matches if match), None)


def _raw_fields(prefix: str, lines: Iterable[str]) -> list[list[str]]:
    return [
        [value.strip() for value in line[len(prefix) + 1 :].split(",")]
        for line in lines
        if line.startswith(prefix + ":")
    ]


def _last_fields(prefix: str, lines: Iterable[str]) -> list[str]:
    found = _raw_fields(prefix, lines)
    return _unquote(found[-1]) if found else []


def _unquote(values: list[str]) -> list[str]:
    return [value.strip('"') for value in values]


def _at(values: list[str], place: int) -> str:
    return values[place] if place < len(values) else ""


def _maybe(parser: Callable[[str], T], text: str) -> T | None:
    try:
        return parser(text)
    except ValueError:
        return None
