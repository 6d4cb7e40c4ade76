"""One pass over one modem: read it, advise, write what differs, and check what the network did."""

import logging
from dataclasses import replace
from datetime import timedelta

from msgspec.structs import replace as amend

from celltune.advice.predictor import Predictor
from celltune.agent.config import ModemConfig
from celltune.agent.findings import Findings, Note, Observation, is_as_requested
from celltune.agent.judgement import Judge, blame
from celltune.agent.records import Deal, Record, Records, Refusal, is_within
from celltune.clock import Clock
from celltune.modem.driver import Modem, RefusedError
from celltune.mqtt.messages import EventKind
from celltune.radio.profile import Profile
from celltune.radio.settings import Feature, Timers

log = logging.getLogger(__name__)

# Writes go to the modem's flash, and each one costs a TAU.
WRITE_INTERVAL = timedelta(hours=1)
REFUSAL_LASTS = timedelta(days=7)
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
        self.has_written = False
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

    def tune(self, profile: Profile, *, dry_run: bool, is_too_soon: bool) -> None:
        self._profile = profile
        try:
            if not dry_run:
                # A change may have been left open by a slow network, a stop or a power cut.
                self._conclude()
            for _ in range(_ATTEMPTS if "timers" in profile.can_change else 0):
                if not (self._seen.registered and self._attempt(dry_run, is_too_soon)):
                    break
        finally:
            if self._seen.registered:
                self._findings.forecast = self._judge().forecast(self._seen.in_force)

    def _attempt(self, dry_run: bool, is_too_soon: bool) -> bool:
        """True if the advice went badly, and other advice is worth a try."""
        judge, now, record = self._judge(), self._deal(), self._record
        wanted = judge.advice.settings.timers
        log.debug("%s: advised %s", self._config.name, judge.advice.settings)
        refusal = next((each for each in judge.refusals if each.deal.requested == wanted), None)
        # An eDRX cycle that may be off is written in any case, be it to keep it or to lose it.
        held = now.requested if wanted.edrx_s else self._seen.requested
        commands = self._modem.commands(held, wanted)
        is_repeat = record.written == wanted and self._wrote_lately()

        if not commands:
            unmet = judge.unmet(now.granted)
            if unmet and not (dry_run or refusal or record.fallback):
                why = f"its grant breaks {' and '.join(unmet)}"
                self._refuse(now, blame(now), why, only_if_unmet=True)
                return True
            if not self.has_written:
                self._note("unchanged", f"the modem already asks for {wanted.describe()}")
        elif refusal:
            if not self.has_written:
                self._note("held_back", f"{wanted.describe()} was tried, and {refusal.why}")
        elif dry_run:
            self._note("would_change", f"would send {' and '.join(commands.values())}")
        elif is_too_soon or is_repeat:
            self._note("held_back", f"{wanted.describe()} waits: one change an hour at most")
        else:
            self._change(now, wanted, commands)
            return True
        return False

    def _change(self, before: Deal, wanted: Timers, commands: dict[Feature, str]) -> None:
        self.has_written = True
        self._save(written=wanted, written_at=self._clock.now(), fallback=before)
        accepted = before.requested
        for feature, command in commands.items():
            try:
                self._modem.write(command)
            except RefusedError as error:
                self._save(written=accepted)
                attempt = amend(before, requested=wanted)
                self._restore(before, attempt, feature, f"the modem refused {command}")
                self._note("fault", str(error))
                return
            accepted = replace(accepted, edrx_s=wanted.edrx_s)
        self._note(
            "changed", f"asked for {wanted.describe()} in place of {before.requested.describe()}"
        )
        self._await_grant(wanted, before.granted)
        self._conclude()

    def _conclude(self) -> None:
        """Keep an open change once the network has answered it, or undo it."""
        before, now = self._record.fallback, self._deal()
        if before is None:
            return
        if now.requested != self._record.written:  # half written, or changed by someone else
            if not self._wrote_lately():
                self._save(fallback=None)
        elif not self._seen.registered:
            attempt = amend(now, operator=before.operator)
            self._restore(before, attempt, blame(now), "the modem lost the network after it")
        elif why := self._judge().why_worse(now.granted, before.granted):
            why = f"the granted {now.granted.describe()} {why}"
            is_unmet = bool(self._judge().unmet(now.granted))
            self._restore(before, now, blame(now), why, only_if_unmet=is_unmet)
        elif now.granted != before.granted or not self._wrote_lately():
            self._save(fallback=None)

    def _restore(
        self,
        before: Deal,
        failed: Deal,
        blamed: Feature | None,
        why: str,
        only_if_unmet: bool = False,
    ) -> None:
        self._refuse(failed, blamed, why, only_if_unmet)
        commands = self._modem.commands(self._record.written or before.requested, before.requested)
        for command in commands.values():
            self._modem.write(command)
        self._save(written=before.requested, fallback=None)
        if commands:
            self._note("restored", f"back to {before.requested.describe()}, as {why}")
            self._await_grant(before.granted)

    def _refuse(self, deal: Deal, blamed: Feature | None, why: str, only_if_unmet: bool) -> None:
        refusal = Refusal(deal, blamed, why, self._clock.now(), only_if_unmet)
        self._save(refused=(*self._refusals(), refusal))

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
        written = self._stored.written if self._stored else None
        if written and written.edrx_s is None and grant.timers.edrx_s is None:
            requested = replace(requested, edrx_s=None)  # still stored, but we switched it off
        self._seen = self._findings.seen = Observation(link, readings, requested, grant)

    def _deal(self) -> Deal:
        seen, written = self._seen, self._stored.written if self._stored else None
        requested = seen.requested
        # AT+CEDRXS? shows a cycle and no mode. Unless it is granted or ours, it may well be off.
        if seen.grant.timers.edrx_s is None and not (
            written and written.edrx_s == requested.edrx_s
        ):
            requested = replace(requested, edrx_s=None)
        return Deal(seen.link.operator, requested, seen.in_force)

    def _judge(self) -> Judge:
        first, refusals = self._record.first, self._refusals()
        return Judge(self._predictor, self._config, self._profile, self._seen, first, refusals)

    def _refusals(self) -> list[Refusal]:
        now = self._clock.now()
        return [each for each in self._record.refused if is_within(each.at, now, REFUSAL_LASTS)]

    def _wrote_lately(self) -> bool:
        return is_within(self._record.written_at, self._clock.now(), WRITE_INTERVAL)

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
