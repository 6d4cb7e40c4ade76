"""One pass over one modem: read it, advise, write what differs, and check what the network did."""

import hashlib
import logging
from dataclasses import replace
from datetime import timedelta
from typing import Any

from msgspec.structs import replace as amend

from celltune.advice.predictor import Predictor
from celltune.agent.config import ModemConfig
from celltune.agent.findings import Findings, Note, Observation, is_as_requested
from celltune.agent.judgement import Judge, blame
from celltune.agent.records import Deal, Record, Records, Refusal, Write
from celltune.clock import Clock
from celltune.modem.driver import Modem, RefusedError
from celltune.mqtt.messages import EventKind
from celltune.radio.profile import Profile
from celltune.radio.settings import Feature, Timers

log = logging.getLogger(__name__)

_HOUR = timedelta(hours=1)
_DAY = timedelta(days=1)
_REFUSAL_DAYS = 7
_MOST_REFUSALS = 16
_GRANT_POLL_S = 0.25
# A good grant that is not what we asked for must hold this long: the first one can be half old.
_GRANT_SETTLE_S = 2.0
# The best advice, then without PSM or eDRX, then without either.
_ATTEMPTS = 3


class Visit:
    """With no `records` it remembers nothing, and so must be a dry run."""

    def __init__(
        self,
        modem: Modem,
        config: ModemConfig,
        predictor: Predictor,
        records: Records | None,
        clock: Clock,
        findings: Findings,
    ) -> None:
        self._has_written = False
        self._modem = modem
        self._config = config
        self._predictor = predictor
        self._records = records
        self._clock = clock
        self._findings = findings
        self._key = modem.imei or f"name-{config.name}"
        self._stored: Record | None = None
        try:
            self._stored = records.load(self._key) if records else None
        finally:  # a damaged record should not hide that the modem answers
            self._observe()

    def tune(self, profile: Profile, *, dry_run: bool, limit_rate: bool) -> None:
        self._profile = profile
        self._profile_hash = hashlib.sha256(repr(profile).encode()).hexdigest()[:12]
        try:
            if not dry_run:
                # A change may have been left open by a slow network, a stop or a power cut.
                self._conclude()
            for _ in range(_ATTEMPTS if "timers" in profile.can_change else 0):
                if not (self._seen.registered and self._attempt(dry_run, limit_rate)):
                    break
        finally:
            if self._seen.registered:
                self._findings.forecast = self._judge().forecast(self._seen.in_force)

    def _attempt(self, dry_run: bool, limit_rate: bool) -> bool:
        """True if something was written or learned, so that the advice may now be another."""
        judge, now, write = self._judge(), self._deal(), self._record.write
        wanted, unmet = judge.advice.settings.timers, judge.unmet(now.granted)
        log.debug("%s: advised %s", self._config.name, judge.advice.settings)
        refusal = next((each for each in judge.refusals if each.deal.requested == wanted), None)
        # An eDRX cycle that may be off is written in any case, be it to keep it or to lose it.
        held = now.requested if wanted.edrx_s else self._seen.requested
        commands = self._modem.commands(held, wanted)

        if not commands:
            is_awaited = write and not write.is_answered and self._is_recent(write, _HOUR)
            if unmet and not (dry_run or refusal or is_awaited):
                why = f"its grant breaks {' and '.join(unmet)}"
                self._refuse(now, why, blamed=blame(now), only_if_unmet=True)
                return True
            if not self._has_written:
                self._note("unchanged", f"the modem already asks for {wanted.describe()}")
        elif refusal:
            if not self._has_written:
                self._note("held_back", f"{wanted.describe()} was tried, and {refusal.why}")
        elif dry_run:
            self._note("would_change", f"would send {' and '.join(commands.values())}")
        elif limit_rate and self._is_too_soon(now, is_urgent=bool(unmet)):
            self._note("held_back", f"{wanted.describe()} waits, as the last change is recent")
        else:
            self._change(now, held, wanted, commands)
            return True
        return False

    def _is_too_soon(self, now: Deal, *, is_urgent: bool) -> bool:
        """Writes go to flash and cost a TAU, so a wobbling signal must not cause many."""
        write = self._record.write
        if write is None or write.profile_hash != self._profile_hash or self._has_written:
            return False
        return self._is_recent(write, _HOUR if is_urgent or now.requested != write.timers else _DAY)

    def _change(
        self, before: Deal, held: Timers, wanted: Timers, commands: dict[Feature, str]
    ) -> None:
        self._has_written = True
        self._save(write=Write(wanted, self._clock.now(), self._profile_hash, before))
        attempt, accepted = amend(before, requested=wanted), before.requested
        for feature, command in commands.items():
            try:
                self._modem.write(command)
            except RefusedError as error:
                why = f"the modem refused {command}"
                self._refuse(attempt, why, blamed=feature, went_back_to=before.granted)
                self._restore(before, accepted, why)
                self._note("fault", str(error))
                return
            accepted = replace(accepted, edrx_s=wanted.edrx_s)
        self._note("changed", f"asked for {wanted.describe()} in place of {held.describe()}")
        self._await_grant(wanted, before.granted)
        if self._modem.commands(stored := self._seen.requested, wanted):
            self._refuse(attempt, f"the modem stored {stored.describe()} instead")
        self._conclude()

    def _conclude(self) -> None:
        """Undo an open change that did harm, and close one that has stood for an hour."""
        write, now = self._record.write, self._deal()
        if write is None or (before := write.fallback) is None:
            return
        attempt = Deal(now.operator or before.operator, write.timers, now.granted)
        is_recent = self._is_recent(write, _HOUR)
        if write.is_answered and not is_recent:
            self._save(write=amend(write, fallback=None))
        elif not self._seen.registered:
            why = "the modem lost the network after it"
            # The first time, it may have been any outage.
            is_first = all(each.deal.requested != write.timers for each in self._record.refused)
            days = 1 if is_first else _REFUSAL_DAYS
            self._refuse(attempt, why, days, blamed=blame(attempt), went_back_to=before.granted)
            self._restore(before, write.timers, why)
        elif harm := (judge := self._judge()).why_worse(now.granted, before.granted):
            why = f"the granted {now.granted.describe()} {harm}"
            is_unmet = bool(judge.unmet(now.granted))
            self._refuse(
                attempt,
                why,
                blamed=blame(attempt),
                only_if_unmet=is_unmet,
                went_back_to=before.granted,
            )
            self._restore(before, write.timers, why)
        elif not write.is_answered and (now.granted != before.granted or not is_recent):
            self._save(write=amend(write, is_answered=True))

    def _restore(self, before: Deal, ours: Timers, why: str) -> None:
        self._has_written = True
        commands = self._modem.commands(ours, before.requested)
        for command in commands.values():
            self._modem.write(command)
        self._save(write=Write(before.requested, self._clock.now(), self._profile_hash, None))
        if commands:
            self._note("restored", f"back to {before.requested.describe()}, as {why}")
            self._await_grant(before.granted)

    def _refuse(self, deal: Deal, why: str, days: int = _REFUSAL_DAYS, **details: Any) -> None:
        others = [
            each
            for each in self._record.refused
            if (each.deal.operator, each.deal.requested) != (deal.operator, deal.requested)
        ]
        refusal = Refusal(deal, why, self._clock.now(), days, **details)
        self._save(refused=(*others, refusal)[-_MOST_REFUSALS:])

    def _await_grant(self, expected: Timers, old: Timers | None = None) -> None:
        """OK only means that the modem has stored a request. The network answers later.

        A grant that is worse than `old` gets the whole wait, in case it is only a step on the way.
        """
        clock, judge = self._clock, self._judge()
        deadline_s = clock.monotonic_s() + self._config.grant_wait_s
        latest, settled_s = old, deadline_s
        while clock.monotonic_s() < min(deadline_s, settled_s):
            seen = replace(self._seen, requested=expected, grant=self._modem.read_grant())
            granted = seen.in_force
            if seen.registered and is_as_requested(expected, granted):
                break
            if (
                not (old and seen.registered)
                or judge.unmet(granted)
                or judge.why_worse(granted, old)
            ):
                latest, settled_s = old, deadline_s
            elif granted != latest:
                latest, settled_s = granted, clock.monotonic_s() + _GRANT_SETTLE_S
            self._modem.port.pause(_GRANT_POLL_S)
        self._observe()

    def _observe(self) -> None:
        grant = self._modem.read_grant()
        link, readings = self._modem.read_link()
        requested = self._modem.read_request(grant)
        written = self._written
        if written and written.edrx_s is None and grant.timers.edrx_s is None:
            requested = replace(requested, edrx_s=None)  # still stored, but we switched it off
        self._seen = self._findings.seen = Observation(link, readings, requested, grant)

    def _deal(self) -> Deal:
        seen, written = self._seen, self._written
        requested = seen.requested
        # AT+CEDRXS? shows a cycle and no mode. Unless it is granted or ours, it may well be off.
        if seen.grant.timers.edrx_s is None and not (
            written and written.edrx_s == requested.edrx_s
        ):
            requested = replace(requested, edrx_s=None)
        return Deal(seen.link.operator, requested, seen.in_force)

    def _judge(self) -> Judge:
        record = self._record
        refusals = [each for each in record.refused if self._is_recent(each, each.days * _DAY)]
        return Judge(
            self._predictor, self._config, self._profile, self._seen, record.first, refusals
        )

    def _is_recent(self, event: Write | Refusal, span: timedelta) -> bool:
        """Either way round, so that a clock that was set back cannot make a hold last for ever."""
        return abs(self._clock.now() - event.at) < span

    @property
    def _written(self) -> Timers | None:
        return self._stored.write.timers if self._stored and self._stored.write else None

    @property
    def _record(self) -> Record:
        return self._stored or Record(first=self._deal())

    def _save(self, **changes: object) -> None:
        assert self._records is not None
        record = amend(self._record, **changes)
        self._records.save(self._key, record)
        self._stored = record

    def _note(self, kind: EventKind, reason: str) -> None:
        self._findings.notes.append(Note(kind, reason))
