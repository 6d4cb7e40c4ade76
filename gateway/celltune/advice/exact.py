"""The exact advisor: score every setting that can be the best, and take the best.

Timers change only energy, and it never falls with a longer T3324 or a shorter T3412. So for each
batch, RAI, way of polling and eDRX cycle, the shortest legal T3324 and the T3412 with the fewest
updates stand for all the rest.
"""

import math

import numpy as np

from celltune.advice import needs
from celltune.advice.features import NO_RAI, RELEASE_AFTER_REPLY, Floats, Mask
from celltune.advice.plans import Plans, Rhythm
from celltune.advice.situation import Outcomes, Situation
from celltune.errors import UnmetNeedError
from celltune.radio.profile import Profile
from celltune.radio.settings import RAIS, Settings, Timers
from celltune.radio.timers import ACTIVE_TIMER, EDRX_CYCLES_S, TAU

NEAR_TIE = 0.02
# A send that comes a little late must still come before the TAU.
TAU_MARGIN = 1.1
# Should the application fall silent, a shorter TAU would drain the battery.
_USUAL_SHORTEST_TAU_S = 600
_SHORTEST_TAU_S = 60

_ACTIVE_S = np.array([*ACTIVE_TIMER.values_s, math.inf])
_TAU_S = np.array(TAU.values_s, dtype=float)


def best_settings(situation: Situation, held: Timers | None) -> Settings:
    """`held` is what the modem already requests, and is kept if it is nearly as good."""
    plans, rhythm = _candidates(situation, held)
    outcomes = situation.outcomes(plans, rhythm)
    legal = _legal(situation, plans, outcomes)
    energy_j = np.where(legal, outcomes.energy_j_per_day, np.inf)
    can_keep = held is not None and "timers" in situation.profile.can_change
    fresh = slice(-1 if can_keep else None)

    cost = np.where(legal, situation.cost(outcomes), np.inf)[..., fresh]
    # An objective that ignores energy does not get to burn it for a gain that nobody would notice.
    slack = 0 if situation.profile.weights[0] else NEAR_TIE
    among_best_j = np.where(cost <= cost.min() + slack, energy_j[..., fresh], np.inf)
    place = np.unravel_index(among_best_j.argmin(), cost.shape)
    best = plans.settings(place)

    is_near_tie = energy_j[*place[:-1], -1] <= energy_j[place] * (1 + NEAR_TIE)
    if held and can_keep and is_near_tie:
        gap_s = float(rhythm.longest_gap_s[place[0], 0, place[2], 0])
        if _is_safe(held, best, gap_s, situation):
            return best.with_timers(held)
    return best


def _candidates(situation: Situation, held: Timers | None) -> tuple[Plans, Rhythm]:
    """A grid of batch x RAI x polling x timers, with the held timers last."""
    profile, current = situation.profile, situation.current
    batch = np.array([current.messages_per_datagram])
    if "batching" in profile.can_change:
        batch = np.arange(1, situation.most_messages + 1)
    rai = np.array([RAIS.index(current.rai)])
    if "rai" in profile.can_change:
        rai = np.arange(len(RAIS)) if situation.module.has_rai else np.array([NO_RAI])
    batch, rai = batch.reshape(-1, 1, 1, 1), rai.reshape(1, -1, 1, 1)
    poll_s = np.array(_poll_intervals_s(profile)).reshape(1, 1, -1, 1)
    rhythm = Rhythm.of(profile, batch, poll_s)

    if "timers" in profile.can_change:
        active_s, edrx_s = _listening_options(situation)
        tau_s = _tau_s(profile, rhythm.longest_gap_s, active_s)
        if held is not None:
            kept = Plans.of([current.with_timers(held)])
            active_s, edrx_s = np.append(active_s, kept.active_s), np.append(edrx_s, kept.edrx_s)
            tau_s = np.concatenate([tau_s, np.full_like(tau_s[..., :1], kept.tau_s[0])], axis=-1)
    else:
        active_s, tau_s, edrx_s, *_ = Plans.of([current])
        tau_s = tau_s.reshape(1, 1, 1, 1)
    active_s, edrx_s = active_s.reshape(1, 1, 1, -1), edrx_s.reshape(1, 1, 1, -1)
    return Plans(active_s, tau_s, edrx_s, rai, batch, poll_s), rhythm


def _poll_intervals_s(profile: Profile) -> list[float]:
    """No polling; polling for downlinks; or just enough to keep the path open for paging."""
    within_s = profile.reachable_within_s
    if not within_s or profile.downlink_path != "nat":
        return [math.inf]
    return [math.inf, *sorted({within_s, max(within_s, profile.nat_timeout_s)})]


def _listening_options(situation: Situation) -> tuple[Floats, Floats]:
    """Pairs of T3324 and eDRX: asleep at once, then each cycle with PSM and without."""
    profile = situation.profile
    if not profile.listen_after_s and profile.reachable_within_s is None:
        return np.zeros(1), np.zeros(1)
    edrx_s = np.array([0, *EDRX_CYCLES_S[situation.link.rat]])
    edrx_s = edrx_s[edrx_s <= (profile.reachable_within_s or math.inf)]
    active_s = _ACTIVE_S[_ACTIVE_S.searchsorted(needs.shortest_active_s(profile, edrx_s))]
    return (
        np.concatenate([[0], active_s, np.full_like(edrx_s, math.inf)]),
        np.concatenate([[0], edrx_s, edrx_s]),
    )


def _tau_s(profile: Profile, gap_s: Floats, active_s: Floats) -> Floats:
    """The shortest that is safely above the gap, unless a TAU must wake the device in time."""
    within_s = max(profile.reachable_within_s or math.inf, _SHORTEST_TAU_S)
    above_gap_s = np.maximum(gap_s * TAU_MARGIN, min(_USUAL_SHORTEST_TAU_S, within_s))
    in_time_s = _TAU_S[_TAU_S.searchsorted(within_s, side="right") - 1]
    least_s = np.maximum(np.where(gap_s > within_s, in_time_s, above_gap_s), active_s + 1)
    tau_s = _TAU_S.take(_TAU_S.searchsorted(least_s - 1e-6), mode="clip")
    return np.where(np.isinf(active_s), np.nan, tau_s)


def _legal(situation: Situation, plans: Plans, outcomes: Outcomes) -> Mask:
    profile = situation.profile
    legal: Mask = np.ones((1, 1, 1, 1), bool)
    if "rai" in profile.can_change:
        # With no answer on its way, this flag would release nothing.
        legal = (plans.rai != RELEASE_AFTER_REPLY) | needs.awaits_answer(profile, plans)
    for need, is_met in outcomes.met.items():
        legal = legal & is_met
        if not legal.any():
            raise UnmetNeedError(need, needs.why_unmet(need, profile, situation.module))
    return legal


def _is_safe(held: Timers, best: Settings, gap_s: float, situation: Situation) -> bool:
    """The budget sees no harm in a TAU that races the next send, or in a leftover eDRX cycle."""
    if (held.edrx_s or 0) > (situation.profile.reachable_within_s or math.inf):
        return False
    # Typed by a user, they may be durations that no command can ask for.
    if held.edrx_s not in (None, *EDRX_CYCLES_S[situation.link.rat]):
        return False
    if held.active_timer_s is None:
        return True
    if held.active_timer_s not in ACTIVE_TIMER.values_s or held.tau_s not in TAU.values_s:
        return False
    return (held.tau_s or 0) >= min(gap_s * TAU_MARGIN, best.tau_s or math.inf)
