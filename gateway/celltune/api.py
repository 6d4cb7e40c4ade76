"""The functions behind `celltune advise` and `celltune predict`."""

from dataclasses import replace
from functools import cache

from celltune.advice.advisor import Advice, make_advice
from celltune.advice.predictor import Prediction, Predictor
from celltune.advice.situation import Situation
from celltune.modem.families import family_of
from celltune.radio.link import Link
from celltune.radio.profile import Profile
from celltune.radio.settings import DEFAULT_SETTINGS, Rai, Settings


def advise(
    link: Link,
    profile: Profile,
    *,
    current: Settings | None = None,
    predictor: Predictor | None = None,
) -> Advice:
    """The best settings for a profile on a link, with savings counted from `current`.

    Raises UnmetNeedError if no settings meet the profile.
    """
    situation = Situation(predictor or _shipped(), link, profile, current or DEFAULT_SETTINGS)
    return with_commands(make_advice(situation, held=current.timers if current else None))


def predict(
    link: Link, payload_bytes: int, rai: Rai = "none", *, predictor: Predictor | None = None
) -> Prediction:
    """What one connection that sends `payload_bytes` will cost."""
    return (predictor or _shipped()).predict(link, payload_bytes, rai)


def with_commands(advice: Advice) -> Advice:
    family = family_of(advice.link.module or "")
    lines: tuple[str, ...] = ()
    if "timers" in advice.profile.can_change:
        timers = advice.settings.timers
        lines = family.psm_command(timers), family.edrx_command(timers, advice.link.rat)
    return replace(advice, at_commands=lines, send_command=family.send_command(advice.settings.rai))


@cache
def _shipped() -> Predictor:
    return Predictor.load()
