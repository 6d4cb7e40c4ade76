"""What one pass over a modem found, and the conclusions that follow from it. No I/O."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from celltune.advice.advisor import Advice
from celltune.advice.outlook import Outlook
from celltune.modem.driver import Grant
from celltune.modem.families.family import Readings
from celltune.mqtt.messages import EventKind, FeatureState
from celltune.radio.link import Link
from celltune.radio.settings import Timers


class Note(NamedTuple):
    """One decision or fault."""

    kind: EventKind
    reason: str


@dataclass(frozen=True)
class Observation:
    link: Link
    readings: Readings
    requested: Timers
    grant: Grant

    @property
    def registered(self) -> bool:
        return self.grant.registration.registered

    @property
    def in_force(self) -> Timers:
        """The grant. Where the modem cannot say what became of eDRX, its request is presumed."""
        granted = self.grant.timers
        return granted if self.grant.edrx else replace(granted, edrx_s=self.requested.edrx_s)

    @property
    def psm_state(self) -> FeatureState:
        return self._state(self.requested.active_timer_s, self.grant.timers.active_timer_s)

    @property
    def edrx_state(self) -> FeatureState:
        if self.grant.edrx is None:
            return "unknown"
        return self._state(self.requested.edrx_s, self.grant.timers.edrx_s)

    def _state(self, requested_s: float | None, granted_s: float | None) -> FeatureState:
        if not self.registered:
            return "unknown"
        if granted_s is not None:
            return "granted"
        return "off" if requested_s is None else "not_granted"


@dataclass(frozen=True)
class Forecast:
    advice: Advice
    granted: Outlook
    """The granted timers, with the advised RAI and batching."""
    timers_only: Outlook
    """The granted timers, with the firmware as it is."""
    baseline: Outlook
    """The timers first found, with the firmware as it is."""


@dataclass
class Findings:
    notes: list[Note] = field(default_factory=list)
    seen: Observation | None = None
    """None if the modem could not be read."""
    forecast: Forecast | None = None
    was_cut_short: bool = False
    """By a stop. The notes hold, and the rest may be out of date."""

    @property
    def fault(self) -> str | None:
        return next((reason for kind, reason in self.notes if kind == "fault"), None)


def is_as_requested(requested: Timers, granted: Timers) -> bool:
    """A TAU that was left to the network may be anything."""
    return (
        granted.active_timer_s == requested.active_timer_s
        and granted.edrx_s == requested.edrx_s
        and requested.tau_s in (None, granted.tau_s)
    )


def standing_notes(seen: Observation, forecast: Forecast | None) -> list[Note]:
    """What is amiss with the modem as it now is."""
    if not seen.registered:
        registration = seen.grant.registration
        cause = f", reject cause {registration.reject_cause}" if registration.reject_cause else ""
        return [Note("not_registered", f"the modem is not registered: {registration.state}{cause}")]
    notes = []
    requested, granted = seen.requested, seen.in_force
    if not is_as_requested(requested, granted):
        reason = f"asked for {requested.describe()}; the network grants {granted.describe()}"
        notes.append(Note("not_granted", reason))
    if forecast and (unmet := forecast.granted.unmet_needs):
        reason = f"the granted {granted.describe()} does not meet {' and '.join(unmet)}"
        notes.append(Note("unmet_need", reason))
    return notes
