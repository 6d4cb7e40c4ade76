"""One modem, in the agent's terms: who it is, its link, what it asks for and what it got."""

from dataclasses import dataclass, replace

from celltune.errors import ModemError
from celltune.modem import replies
from celltune.modem.families import recognise
from celltune.modem.families.family import Family, Readings
from celltune.modem.port import AtPort
from celltune.radio.link import Link
from celltune.radio.settings import Feature, Timers
from celltune.radio.timers import Rat

# The lowest AT+CEREG=n that shows timers, and the one that shows reject causes too.
_SHOWS_TIMERS = 4
_SHOWS_ALL = 5


class RefusedError(ModemError):
    """The modem answered a command with an error. The port is still in step."""


@dataclass(frozen=True)
class Grant:
    registration: replies.Registration
    edrx: replies.Edrx | None
    """None if the modem cannot say."""

    @property
    def timers(self) -> Timers:
        edrx_s = self.edrx.granted_s if self.edrx else None
        return Timers(self.registration.active_timer_s, self.registration.tau_s, edrx_s)

    @property
    def ptw_s(self) -> float | None:
        return self.edrx.ptw_s if self.edrx else None


class Modem:
    rat: Rat = "NB-IoT"

    def __init__(self, port: AtPort) -> None:
        self.port = port
        self.family, self.model = self._identify()
        self.imei = replies.parse_imei(port.command("AT+CGSN=1").lines)

    def read_link(self) -> tuple[Link, Readings]:
        readings = self.family.parse_readings(self.port.command(self.family.readings_command).lines)
        link = Link(
            module=self.model,
            operator=replies.parse_plmn(self.port.command("AT+COPS?").lines),
            ecl=int(readings["ecl"]) if "ecl" in readings else None,
            rsrp_dbm=readings.get("rsrp_dbm"),
            tx_power_dbm=readings.get("tx_power_dbm"),
            rat=self.rat,
        )
        return link, readings

    def read_grant(self) -> Grant:
        registration = self._registration()
        if (registration.report_level or 0) < _SHOWS_TIMERS:
            # This changes only what the modem prints, and a reboot forgets it.
            if not self.port.command(f"AT+CEREG={_SHOWS_ALL}").ok:
                self._must(f"AT+CEREG={_SHOWS_TIMERS}")
            registration = self._registration()
        edrx = replies.parse_edrx(self.port.command("AT+CEDRXRDP").lines, self.rat)
        return Grant(registration, edrx)

    def read_request(self, grant: Grant) -> Timers:
        psm = replies.parse_psm_request(self._must("AT+CPSMS?"), grant.timers.active_timer_s)
        if psm is None:
            raise ModemError(
                f"{self.port.url}: cannot read AT+CPSMS?. Run with --verbose to see it"
            )
        stored = self.port.command("AT+CEDRXS?")
        if not stored.ok and grant.edrx:
            return replace(psm, edrx_s=grant.edrx.requested_s)
        return replace(psm, edrx_s=replies.parse_edrx_request_s(stored.lines, self.rat))

    def commands(self, held: Timers, wanted: Timers) -> dict[Feature, str]:
        """The writes that turn one request into the other.

        eDRX is first: some firmware lacks it, and then nothing needs undoing.
        """
        lines: dict[Feature, str] = {}
        if held.edrx_s != wanted.edrx_s:
            lines["edrx"] = self.family.edrx_command(wanted, self.rat)
        if self.family.psm_command(held) != (psm := self.family.psm_command(wanted)):
            lines["psm"] = psm
        return lines

    def write(self, command: str) -> None:
        self._must(command)

    def _identify(self) -> tuple[Family, str]:
        heard: list[str] = []
        for command in ("AT+CGMM", "ATI"):
            heard += self.port.command(command).lines
            if found := recognise(" ".join(heard)):
                return found
        raise ModemError(
            f"{self.port.url}: the modem calls itself {' '.join(heard)[:80]!r}. Only SARA-N2 and "
            "BC95-G/BC68 can be driven; for others, paste the lines from celltune advise --module"
        )

    def _registration(self) -> replies.Registration:
        found = replies.parse_registrations(self._must("AT+CEREG?"))
        for registration in reversed(found):
            if registration.report_level is not None:
                return registration
        raise ModemError(f"{self.port.url}: cannot read AT+CEREG?. Run with --verbose to see it")

    def _must(self, command: str) -> list[str]:
        reply = self.port.command(command)
        if not reply.ok:
            raise RefusedError(
                f"{self.port.url}: {command} gets {reply.result}. Check the SIM and the firmware"
            )
        return reply.lines
