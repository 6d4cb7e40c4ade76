"""The cheapest legal timers, and when to keep those that a modem already has."""

import math

import numpy as np

from celltune.advice import needs
from celltune.advice.features import Floats
from celltune.advice.plans import Plans, Rhythm
from celltune.advice.situation import Situation
from celltune.radio.profile import Profile
from celltune.radio.settings import Settings, Timers
from celltune.radio.timers import ACTIVE_TIMER, EDRX_CYCLES_S, TAU, Rat

NEAR_TIE = 0.02
# A send that comes a little late must still come before the TAU.
_TAU_MARGIN = 1.1
# Should the application fall silent, a shorter TAU would drain the battery.
_USUAL_SHORTEST_TAU_S = 600
_SHORTEST_TAU_S = 60

_ACTIVE_S = np.array([*ACTIVE_TIMER.values_s, math.inf])
_TAU_S = np.array(TAU.values_s, dtype=float)


def edrx_options_s(profile: Profile, rat: Rat) -> Floats:
    """Off, then each cycle that is short enough."""
    cycles_s = np.array([0, *EDRX_CYCLES_S[rat]])
    return cycles_s[
        cycles_s
        <= min(profile.reachable_within_s or math.inf, profile.listen_after_s / 2 or math.inf)
    ]


def listening_active_s(profile: Profile, edrx_s: Floats) -> Floats:
    """The shortest T3324 that lets a downlink through. Infinite where none is long enough."""
    return _ACTIVE_S[_ACTIVE_S.searchsorted(needs.shortest_active_s(profile, edrx_s))]


def best_tau_s(
    profile: Profile, rhythm: Rhythm, active_s: Floats, at_most_s: Floats | float = math.inf
) -> Floats:
    """The shortest that is safely above the time between sends, unless it must wake the device.

    Polls restart T3412 too, but a TAU that counted on them would drain a device that makes none.
    """
    within_s = max(profile.reachable_within_s or math.inf, _SHORTEST_TAU_S)
    above_gap_s = np.maximum(rhythm.period_s * _TAU_MARGIN, min(_USUAL_SHORTEST_TAU_S, within_s))
    in_time_s = _TAU_S[_TAU_S.searchsorted(within_s, side="right") - 1]
    wanted_s = np.minimum(
        np.where(rhythm.longest_gap_s > within_s, in_time_s, above_gap_s), at_most_s
    )
    least_s = np.maximum(wanted_s, active_s + 1)
    tau_s = _TAU_S.take(_TAU_S.searchsorted(least_s - 1e-6), mode="clip")
    return np.where(np.isinf(active_s), np.nan, tau_s)


def keep_if_near_tie(situation: Situation, best: Settings, held: Timers | None) -> Settings:
    """`held` is what the modem already requests. It stays if it is legal and nearly as good."""
    profile = situation.profile
    if held is None or held == best.timers or "timers" not in profile.can_change:
        return best
    kept = best.with_timers(held)
    plans = Plans.of([best, kept])
    rhythm = Rhythm.of(profile, plans.batch, plans.poll_s)
    outcomes = situation.outcomes(plans, rhythm)
    best_j, kept_j = outcomes.energy_j_per_day
    is_good = kept_j <= best_j * (1 + NEAR_TIE) and all(
        is_met[1] for is_met in situation.legal(plans, outcomes).values()
    )
    # The budget sees no harm in a TAU that races the next send, or in a leftover eDRX cycle.
    # And timers that a user typed may be durations that no command can ask for.
    safe_tau_s = min(rhythm.period_s[0] * _TAU_MARGIN, best.tau_s or math.inf)
    is_psm_safe = held.active_timer_s is None or (
        held.active_timer_s in ACTIVE_TIMER.values_s
        and held.tau_s in TAU.values_s
        and (held.tau_s or 0) >= safe_tau_s
    )
    is_edrx_safe = (held.edrx_s or 0) in edrx_options_s(profile, situation.link.rat)
    return kept if is_good and is_psm_safe and is_edrx_safe else best
