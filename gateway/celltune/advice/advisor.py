"""Advice: the best settings, beside the baseline, with what each change saves and why."""

from dataclasses import dataclass, replace
from itertools import pairwise

from celltune.advice.exact import best_settings
from celltune.advice.outlook import Outlook, outlooks
from celltune.advice.reasons import explain
from celltune.advice.situation import Situation
from celltune.radio.link import Link
from celltune.radio.profile import Profile
from celltune.radio.settings import Settings, Timers


@dataclass(frozen=True)
class Advice:
    settings: Settings
    predicted: Outlook
    baseline_settings: Settings
    baseline: Outlook
    savings_j_per_day: dict[str, float]
    """What timers, RAI and batching save when taken in that order. They add up to the whole."""
    reasons: tuple[str, ...]
    extrapolated: bool
    extrapolated_because: tuple[str, ...]
    link: Link
    profile: Profile
    bundle: str
    at_commands: tuple[str, ...] = ()
    """Lines that request the timers."""
    send_command: str | None = None
    """How this module sends with the advised RAI, where that is known."""
    basis: str = "predicted"


def make_advice(situation: Situation, held: Timers | None) -> Advice:
    """`held` is what the modem already requests, if that is known."""
    advised = best_settings(situation, held)
    # Polling is the application's need and not our doing, so the baseline pays for it too.
    now = replace(situation.current, poll_interval_s=advised.poll_interval_s)
    with_timers = now.with_timers(advised)
    steps = outlooks(situation, [now, with_timers, replace(with_timers, rai=advised.rai), advised])
    baseline, predicted = steps[0], steps[-1]
    savings_j = (old.energy_j_per_day - new.energy_j_per_day for old, new in pairwise(steps))
    because = tuple(dict.fromkeys(predicted.extrapolated_because + baseline.extrapolated_because))
    return Advice(
        settings=advised,
        predicted=predicted,
        baseline_settings=now,
        baseline=baseline,
        savings_j_per_day=dict(zip(("timers", "rai", "batching"), savings_j, strict=True)),
        reasons=explain(situation, advised, predicted, held),
        extrapolated=bool(because),
        extrapolated_because=because,
        link=situation.link,
        profile=situation.profile,
        bundle=situation.predictor.bundle_id,
    )
