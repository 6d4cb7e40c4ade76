"""An emulated modem: command lines in, reply lines out. Time comes as an argument."""

import re
from collections.abc import Callable
from dataclasses import replace

from celltune.emulator.dialects import Dialect
from celltune.emulator.network import Network, Request
from celltune.emulator.sockets import Sockets

_BAD_PARAMETER = 50
_UNSUPPORTED = 4


class EmulatedModem:
    def __init__(self, dialect: Dialect, network: Network, stored: Request, imei: str) -> None:
        self.network = network
        self.stored = stored
        self.imei = imei
        self.echo = False
        self.writes: list[str] = []
        """The accepted commands that would have gone to flash."""
        self._dialect = dialect
        self._agreed = network.answer(stored)
        self._answer_at_s: float | None = None
        self._now_s = 0.0
        self._boot()

        quote = dialect.quote
        timer = f"(?:{quote}([01]{{8}}){quote})?"
        self._handlers: dict[str, Callable[..., list[str]]] = {
            "": list,
            "E([01])": self._set_echo,
            r"(I|\+CGM[IMR])": lambda name: list(dialect.identity[name]),
            r"\+CGSN=1": lambda: [self._line("+CGSN", self.imei)],
            r"\+CMEE=([01])": self._set_error_codes,
            r"\+CEREG=([0-5])": self._set_report_level,
            r"\+CEREG\?": lambda: [self._line("+CEREG", self._level, *self._registration())],
            r"\+COPS\?": self._operator,
            r"\+CSQ": self._quality,
            r"\+CSCON\?": lambda: [self._line("+CSCON", 0, int(self._answer_at_s is not None))],
            r"\+NUESTATS": self._statistics,
            rf"\+CPSMS=([01])(?:,,,{timer},{timer})?": self._set_psm,
            r"\+CPSMS\?": self._psm,
            r'\+CEDRXS=([0-3])(?:,5(?:,"([01]{4})")?)?': self._set_edrx,
            r"\+CEDRXS\?": lambda: self._stored_edrx("+CEDRXS", 5),
            r"\+NPTWEDRXS\?": lambda: self._stored_edrx("+NPTWEDRXS", 5, '"0001"'),
            r"\+CEDRXRDP": self._edrx_in_use,
            r"\+NRB": self._reboot,
            r"(\+NSO.*)": lambda command: self._sockets.run(command, self._now_s),
        }

    def run(self, line: str, now_s: float) -> list[str]:
        """The reply to one command line, with its final result."""
        self._now_s = now_s
        if line[:2].upper() != "AT":
            return ["ERROR"]
        body = line[2:].upper()
        for pattern, handler in self._handlers.items():
            if match := re.fullmatch(pattern, body):
                try:
                    lines = handler(*match.groups())
                except ValueError:
                    return [self._error(_BAD_PARAMETER)]
                if body.startswith(("+CPSMS=", "+CEDRXS=")):
                    self.writes.append(line)
                return [*lines, "OK"]
        return [self._error(_BAD_PARAMETER if "=" in body else _UNSUPPORTED)]

    def tick(self, now_s: float) -> list[str]:
        """The unsolicited lines that have come due."""
        lines = [self._line("+NSONMI", *arrival) for arrival in self._sockets.arrivals(now_s)]
        if self._answer_at_s is not None and now_s >= self._answer_at_s:
            self._answer_at_s = None
            self._agreed = self.network.answer(self.stored)
            if self._level >= 4:
                lines.append(self._line("+CEREG", *self._registration()))
        return lines

    def _boot(self) -> None:
        self._level = 0
        self._error_codes = False
        self._sockets = Sockets(self._dialect)

    def _reboot(self) -> list[str]:
        self._boot()
        return list(self._dialect.banner)

    def _line(self, prefix: str, *fields: object) -> str:
        return f"{prefix}:{self._dialect.after_colon}{','.join(map(str, fields))}"

    def _quoted(self, bits: str) -> str:
        return bits and f"{self._dialect.quote}{bits}{self._dialect.quote}"

    def _error(self, code: int) -> str:
        return f"+CME ERROR: {code}" if self._error_codes else "ERROR"

    def _set_echo(self, flag: str) -> list[str]:
        self.echo = flag == "1"
        return []

    def _set_error_codes(self, flag: str) -> list[str]:
        self._error_codes = flag == "1"
        return []

    def _set_report_level(self, level: str) -> list[str]:
        self._level = int(level)
        return []

    def _registration(self) -> list[str]:
        is_on = self.network.registered
        fields = ["1" if is_on else "2"]
        if self._level >= 2:
            fields.append(self._dialect.cell if is_on else self._dialect.no_cell)
        if self._level >= 4:
            timers = (self._agreed.active, self._agreed.tau) if is_on else ("", "")
            fields += ["", "", *map(self._quoted, timers)]
        return fields

    def _operator(self) -> list[str]:
        serving = (2, f'"{self.network.plmn}"') if self.network.registered else ()
        return [self._line("+COPS", 0, *serving)]

    def _quality(self) -> list[str]:
        level = min(max(round((self.network.rsrp_dbm + 8 + 113) / 2), 0), 31)
        return [self._line("+CSQ", level if self.network.registered else 99, 99)]

    def _statistics(self) -> list[str]:
        network, nothing = self.network, -32768
        rsrp = round(10 * network.rsrp_dbm)
        rows = (
            ("Signal power", rsrp, nothing),
            ("Total power", rsrp + 80, nothing),
            ("TX power", round(10 * network.tx_power_dbm), nothing),
            ("TX time", 731, 0),
            ("RX time", 12_406, 0),
            ("Cell ID", 0x1A2B3C4, 2**32 - 1),
            ("ECL", network.ecl, 255),
            ("SNR", min((rsrp + 1200) // 2, 300), nothing),
            ("EARFCN", 6352, 2**32 - 1),
            ("PCI", 211, 65_535),
            ("RSRQ", -112, nothing),
        )
        return [
            self._dialect.statistic.format(label, value if network.registered else sentinel)
            for label, value, sentinel in rows
        ]

    def _ask(self, request: Request) -> list[str]:
        self.stored = request
        self._answer_at_s = self._now_s + self.network.grant_delay_s
        return []

    def _set_psm(self, mode: str, tau: str | None, active: str | None) -> list[str]:
        old = self.stored
        return self._ask(
            replace(old, psm=mode == "1", tau=tau or old.tau, active=active or old.active)
        )

    def _psm(self) -> list[str]:
        timers = map(self._quoted, (self.stored.tau, self.stored.active))
        return [self._line("+CPSMS", int(self.stored.psm), "", "", *timers)]

    def _set_edrx(self, mode: str, cycle: str | None) -> list[str]:
        # Only mode 3 discards the cycle. After mode 0 it is off, and still reads back.
        cycle = None if mode == "3" else cycle or self.stored.cycle
        return self._ask(replace(self.stored, edrx=mode in "12", cycle=cycle))

    def _stored_edrx(self, prefix: str, *before: object) -> list[str]:
        return [self._line(prefix, *before, f'"{self.stored.cycle}"')] if self.stored.cycle else []

    def _edrx_in_use(self) -> list[str]:
        if not (self._agreed.cycle and self.network.registered):
            return [self._line("+CEDRXRDP", 0)]
        codes = (self.stored.cycle or self._agreed.cycle, self._agreed.cycle, "0001")
        return [self._line("+CEDRXRDP", 5, *(f'"{code}"' for code in codes))]
