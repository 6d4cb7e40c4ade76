"""One pass over one modem: read it, advise, write what differs, and check what the network did."""

import logging
import threading
from dataclasses import replace

from msgspec.structs import replace as amend

from celltune.advice.advisor import Advice, make_advice
from celltune.advice.outlook import outlooks
from celltune.advice.predictor import Predictor
from celltune.advice.situation import Situation
from celltune.agent.config import ModemConfig
from celltune.agent.findings import (
    Findings,
    Forecast,
    Note,
    Observation,
    is_as_requested,
    standing_notes,
    why_worse,
)
from celltune.agent.records import Deal, Record, Records
from celltune.clock import Clock
from celltune.errors import CelltuneError, ModemError
from celltune.modem.driver import Modem, RefusedError
from celltune.modem.port import AtPort, StoppedError
from celltune.mqtt.messages import EventKind
from celltune.radio.profile import Profile
from celltune.radio.settings import Timers

log = logging.getLogger(__name__)

# Writes go to the modem's flash, and each one costs a TAU.
WRITE_INTERVAL_S = 3600
_GRANT_POLL_S = 0.25
# A grant that is not what we asked for must hold this long: the first one can be half old.
_GRANT_SETTLE_S = 2.0
_MOST_REFUSALS = 16


class Tuner:
    """Owns one port. With no `records` it remembers nothing, and so never writes."""

    def __init__(
        self,
        config: ModemConfig,
        predictor: Predictor,
        records: Records | None,
        clock: Clock,
        stop: threading.Event,
        *,
        dry_run: bool = False,
    ) -> None:
        self.config = config
        self.predictor = predictor
        self.records = records
        self.clock = clock
        self.may_write = records is not None and not dry_run
        self.next_write_s = 0.0
        self._stop = stop
        self._port: AtPort | None = None

    def run_pass(self) -> Findings:
        findings = Findings()
        try:
            self._port = self._port or AtPort(
                self.config.port, self.config.baud, self.clock, self._stop
            )
            # Identified at every pass, since a module can be swapped behind a UART unnoticed.
            _Pass(self, Modem(self._port), findings).run()
        except StoppedError:
            findings.was_cut_short = True
            return findings
        except CelltuneError as error:
            findings.notes.append(Note("fault", str(error)))
            if isinstance(error, ModemError) and not isinstance(error, RefusedError):
                findings.seen = findings.forecast = None
                self.close()
        if findings.seen:
            findings.notes += standing_notes(findings.seen, findings.forecast)
        return findings

    def close(self) -> None:
        if self._port:
            self._port.close()
            self._port = None


class _Pass:
    def __init__(self, tuner: Tuner, modem: Modem, findings: Findings) -> None:
        self._tuner = tuner
        self._config = tuner.config
        self._modem = modem
        self._findings = findings
        self._key = modem.imei or f"name-{tuner.config.name}"
        self._stored = tuner.records.load(self._key) if tuner.records else None
        self._observe()

    def run(self) -> None:
        profile = self._config.profile
        if profile is None or not self._seen.registered:
            return
        advice = make_advice(self._situation(profile), held=self._seen.requested)
        log.debug("%s: advised %s", self._config.name, advice.settings)
        try:
            # A change may be left open by a slow network, a stop or a power cut.
            was_restored = self._tuner.may_write and self._conclude(profile, advice)
            if "timers" in profile.can_change and not was_restored:
                self._pursue(profile, advice)
        finally:
            if self._seen.registered:
                granted = self._seen.grant.timers
                settings = advice.settings, advice.baseline_settings
                with_advice, as_it_is = outlooks(
                    self._situation(profile), [each.with_timers(granted) for each in settings]
                )
                self._findings.forecast = Forecast(advice, with_advice, as_it_is)

    def _pursue(self, profile: Profile, advice: Advice) -> None:
        wanted, now = advice.settings.timers, self._deal()
        # An eDRX cycle that may be off is written in any case, be it to keep it or to lose it.
        held = now.requested if wanted.edrx_s else self._seen.requested
        if not (commands := self._modem.commands(held, wanted)):
            return self._note("unchanged", f"the modem already asks for {wanted.describe()}")
        for deal in self._record.refused:
            is_same = (deal.operator, deal.requested) == (now.operator, wanted)
            if is_same and (why := self._why_worse(profile, advice, deal.granted, now.granted)):
                return self._note("held_back", f"{wanted.describe()} got a grant that {why}")
        if not self._tuner.may_write:
            return self._note("would_change", f"would send {' and '.join(commands)}")
        if self._tuner.clock.monotonic_s() < self._tuner.next_write_s:
            return self._note("held_back", f"{wanted.describe()} waits: one change an hour at most")

        self._tuner.next_write_s = self._tuner.clock.monotonic_s() + WRITE_INTERVAL_S
        self._save(amend(self._record, written=wanted, fallback=now))
        try:
            self._modem.write(commands)
        except RefusedError:
            self._restore(now, "the modem refused part of the change")
            raise
        self._note("changed", f"asked for {wanted.describe()} in place of {held.describe()}")
        self._await_grant(wanted)
        if self._seen.registered:
            self._conclude(profile, advice)
        else:
            self._restore(now, "the modem lost the network after the change")
        return None

    def _conclude(self, profile: Profile, advice: Advice) -> bool:
        """Once the network has answered a change, keep it, or restore and return True."""
        before, now = self._record.fallback, self._deal()
        if before is None or now.granted == before.granted:
            return False
        is_ours = now.operator == before.operator and now.requested == self._record.written
        if is_ours and (why := self._why_worse(profile, advice, now.granted, before.granted)):
            self._save(amend(self._record, refused=(*self._record.refused, now)[-_MOST_REFUSALS:]))
            self._restore(before, f"the granted {now.granted.describe()} {why}")
            return True
        self._save(amend(self._record, fallback=None))
        return False

    def _restore(self, before: Deal, why: str) -> None:
        ours = self._record.written or self._seen.requested
        self._modem.write(self._modem.commands(ours, before.requested))
        self._save(amend(self._record, written=before.requested, fallback=None))
        self._note("restored", f"back to {before.requested.describe()}, as {why}")
        self._await_grant(before.granted)

    def _await_grant(self, expected: Timers) -> None:
        """OK only means that the modem has stored a request. The network answers later."""
        clock, old = self._tuner.clock, self._seen.grant.timers
        deadline_s = clock.monotonic_s() + self._config.grant_wait_s
        latest, settled_s = old, deadline_s
        while clock.monotonic_s() < min(deadline_s, settled_s):
            grant = self._modem.read_grant()
            if not grant.registration.registered:
                latest, settled_s = old, deadline_s
            elif is_as_requested(expected, grant.timers):
                break
            elif grant.timers != latest:
                latest, settled_s = grant.timers, clock.monotonic_s() + _GRANT_SETTLE_S
            self._modem.port.pause(_GRANT_POLL_S)
        self._observe()

    def _observe(self) -> None:
        grant = self._modem.read_grant()
        link, readings = self._modem.read_link()
        requested = self._modem.read_request()
        written = self._stored.written if self._stored else None
        if written and written.edrx_s is None and grant.timers.edrx_s is None:
            requested = replace(requested, edrx_s=None)  # still stored, but we switched it off
        self._seen = self._findings.seen = Observation(link, readings, requested, grant)

    def _deal(self) -> Deal:
        requested, granted = self._seen.requested, self._seen.grant.timers
        written = self._stored.written if self._stored else None
        # AT+CEDRXS? shows a cycle and no mode. Unless it is granted or ours, it may well be off.
        if granted.edrx_s is None and not (written and written.edrx_s == requested.edrx_s):
            requested = replace(requested, edrx_s=None)
        return Deal(self._seen.link.operator, requested, granted)

    @property
    def _record(self) -> Record:
        return self._stored or Record(first=self._deal())

    def _save(self, record: Record) -> None:
        assert self._tuner.records is not None
        self._tuner.records.save(self._key, record)
        self._stored = record

    def _situation(self, profile: Profile) -> Situation:
        # Timers that we may not change are the ones to plan with, whatever they were at first.
        is_ours = "timers" in profile.can_change
        baseline = self._record.first.granted if is_ours else self._seen.grant.timers
        current = self._config.current.with_timers(baseline)
        seen = self._seen
        return Situation(self._tuner.predictor, seen.link, profile, current, seen.grant.ptw_s)

    def _why_worse(self, profile: Profile, advice: Advice, new: Timers, old: Timers) -> str | None:
        pair = outlooks(
            self._situation(profile), [advice.settings.with_timers(each) for each in (new, old)]
        )
        return why_worse(*pair)

    def _note(self, kind: EventKind, reason: str) -> None:
        self._findings.notes.append(Note(kind, reason))
