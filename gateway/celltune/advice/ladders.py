"""The world of the learned advisors, the same in training and on a gateway.

Each knob is a ladder. A policy starts at the default settings and steps one knob at a time, never
back the way it came, until it chooses to do nothing. A rung is a wish: it is then bent as far as
the profile demands.
"""

import math

import numpy as np

from celltune.advice import timing
from celltune.advice.features import NO_RAI, RELEASE, RELEASE_AFTER_REPLY, Features, Mask
from celltune.advice.plans import Ints, Plans, Rhythm
from celltune.advice.situation import Situation

_ACTIVE_S = np.array([0, 16, 60, 600, math.inf])
# As powers of the largest batch that needs no wake-up between sends. The top rung is the largest.
_BATCH_POWERS = np.array([0, 1 / 3, 2 / 3, 1, 1])
_RAI_ON = np.array([False, True])
_TAU_S = np.array([600, 3600, 21_600, 172_800, math.inf])
_EDRX_S = np.array([0, 20.48, 40.96, 163.84, 655.36, math.inf])

RUNGS = np.array([len(each) for each in (_ACTIVE_S, _BATCH_POWERS, _RAI_ON, _TAU_S, _EDRX_S)])
START = np.array([2, 0, 0, 1, 0])
NOTHING = 0


def moves(knobs: int) -> Ints:
    """What each action adds to a position: nothing, then up and down for each knob."""
    return np.vstack([np.zeros(knobs, int), np.kron(np.eye(knobs, dtype=int), [[1], [-1]])])


MOVES = moves(len(RUNGS))


def allowed(positions: Ints) -> Mask:
    """Positions x actions."""
    mask = np.ones((len(positions), len(MOVES)), bool)
    mask[:, 1::2] = (positions >= START) & (positions < RUNGS - 1)
    mask[:, 2::2] = (positions <= START) & (positions > 0)
    return mask


def describe(situation: Situation) -> Features:
    """The part of an observation that no step changes, each figure within about -2 to 2."""
    profile, charges, most = situation.profile, situation.charges, situation.most_messages
    energy, delay, throughput = np.array(profile.weights) / sum(profile.weights)
    within_s, is_paged = profile.reachable_within_s or 0, _is_paged(situation)
    rai = RELEASE_AFTER_REPLY if profile.reply else RELEASE
    send_j, answer_s = situation.energy_j[:, rai], situation.answer_s[1]
    return np.array(
        [
            2 * energy - 1,
            2 * delay - 1,
            2 * throughput - 1,
            # What the largest batch gains and costs, were sending all that mattered.
            (energy + throughput) * math.log(most * send_j[1] / send_j[most]),
            delay * math.log1p((most - 1) * profile.interval_s / answer_s[NO_RAI]) / 3,
            math.log(profile.interval_s / 3600) / 3,
            profile.reply,
            delay * profile.reply * math.log(answer_s[rai] / answer_s[NO_RAI]) * 4,
            profile.listen_after_s > 0,
            math.log1p(profile.listen_after_s / 30) / 2,
            is_paged,
            is_paged * math.log((1 + within_s) / 600) / 2,
            is_paged * (profile.interval_s <= within_s),
            math.log(charges.tau_j / (1e-4 + charges.idle_w) / 1000) / 2,
            math.log(send_j[1]) / 2,
            energy * (_most_between_wakes(situation) < most) * 2,
        ],
        dtype=np.float32,
    )


def observe(descriptions: Features, positions: Ints) -> Features:
    moved = (positions - START) / (RUNGS - 1)
    return np.hstack([descriptions, 2 * moved], dtype=np.float32)


def plans_at(situation: Situation, position: tuple[Ints, ...]) -> Plans:
    """The settings at these rungs, one array for each knob, as near as the profile allows."""
    profile, held = situation.profile, Plans.of([situation.current])
    active, batching, rai_on, tau, edrx = position
    within_s = profile.reachable_within_s or math.inf
    is_polled = within_s < math.inf and profile.downlink_path == "nat"
    poll_s = np.full_like(
        rai_on, max(within_s, profile.nat_timeout_s) if is_polled else math.inf, float
    )

    batches = np.round(_most_between_wakes(situation) ** _BATCH_POWERS).astype(int)
    batches[-1] = situation.most_messages
    batch = batches[batching]
    if "batching" not in profile.can_change:
        batch = np.full_like(batch, held.batch[0])
    flag = RELEASE_AFTER_REPLY if profile.reply or is_polled else RELEASE
    rai = np.where(_RAI_ON[rai_on] & situation.module.has_rai, flag, NO_RAI)
    if "rai" not in profile.can_change:
        rai = np.full_like(rai, held.rai[0])
    if "timers" not in profile.can_change:
        return held._replace(rai=rai, batch=batch, poll_s=poll_s)

    cycles_s = timing.edrx_options_s(profile, situation.link.rat)
    edrx_s = cycles_s[cycles_s.searchsorted(_EDRX_S[edrx], side="right") - 1]
    active_s = _ACTIVE_S[active]
    if profile.listen_after_s or _is_paged(situation):
        active_s = np.maximum(active_s, timing.listening_active_s(profile, edrx_s))
    edrx_s = np.where(active_s > 0, edrx_s, 0)
    rhythm = Rhythm.of(profile, batch, poll_s)
    tau_s = timing.best_tau_s(profile, rhythm, active_s, at_most_s=_TAU_S[tau])
    wakes_late = np.minimum(rhythm.longest_gap_s, tau_s) > within_s
    active_s, tau_s = np.where(wakes_late, np.inf, active_s), np.where(wakes_late, np.nan, tau_s)
    return Plans(active_s, tau_s, edrx_s, rai, batch, poll_s)


def _most_between_wakes(situation: Situation) -> int:
    profile, most = situation.profile, situation.most_messages
    if not _is_paged(situation):
        return most
    return min(int((profile.reachable_within_s or 0) // profile.interval_s), most) or most


def _is_paged(situation: Situation) -> bool:
    profile = situation.profile
    if (within_s := profile.reachable_within_s) is None:
        return False
    return profile.downlink_path != "nat" or within_s < profile.nat_timeout_s
