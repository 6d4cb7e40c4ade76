"""Advice: the best settings, beside the baseline, with what each change saves and why."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import get_args

from celltune.advice.exact import best_settings
from celltune.advice.learned import LearnedAdvisor
from celltune.advice.outlook import Outlook, outlooks
from celltune.advice.predictor import Predictor
from celltune.advice.reasons import explain
from celltune.advice.situation import Situation
from celltune.advice.timing import keep_if_near_tie
from celltune.errors import FieldError
from celltune.radio.link import Link
from celltune.radio.profile import AdvisorName, Profile
from celltune.radio.settings import Settings, Timers


@dataclass(frozen=True)
class Advice:
    settings: Settings
    predicted: Outlook
    baseline_settings: Settings
    baseline: Outlook
    savings_j_per_day: dict[str, float]
    """What timers, RAI and batching save when taken in that order. They add up to the whole."""
    advisor: str
    """Who chose. The exact advisor steps in where a learned one would do harm."""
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


@lru_cache(maxsize=8)
def choose_advisor(predictor: Predictor, name: str) -> LearnedAdvisor | None:
    """None stands for the exact advisor."""
    if name not in get_args(AdvisorName):
        raise FieldError("advisor", f"{name!r} is not one of {', '.join(get_args(AdvisorName))}")
    return None if name == "exact" else LearnedAdvisor(predictor, name)


def make_advice(
    situation: Situation, held: Timers | None, learned: LearnedAdvisor | None = None
) -> Advice:
    """`held` is what the modem already requests, if that is known."""
    proposed = learned.settings(situation) if learned else None
    advisor = learned.name if learned and proposed else "exact"
    advised = keep_if_near_tie(situation, proposed or best_settings({situation: 1}), held)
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
        advisor=advisor,
        reasons=explain(situation, advised, predicted, held, advisor),
        extrapolated=bool(because),
        extrapolated_because=because,
        link=situation.link,
        profile=situation.profile,
        bundle=situation.predictor.bundle.id,
    )
