"""Whether plans meet a profile. Every advisor, and every grant, is held to these rules."""

import numpy as np

from celltune.advice.features import RELEASE, Floats, Mask
from celltune.advice.plans import DRX_S, Plans, Rhythm
from celltune.radio.durations import format_duration
from celltune.radio.modules import Module
from celltune.radio.profile import Knob, Profile

SHORTEST_LISTEN_S = 16


def shortest_active_s(profile: Profile, edrx_s: Floats) -> Floats:
    """T3324 for a device that must listen.

    It spans two eDRX cycles, and leaves one for a downlink that comes at the last moment.
    """
    last_moment_s = np.maximum(profile.listen_after_s, edrx_s) + edrx_s
    return np.maximum(last_moment_s, SHORTEST_LISTEN_S)


def awaits_answer(profile: Profile, plans: Plans) -> Mask:
    return np.isfinite(plans.poll_s) | profile.reply


def downlink_wait_s(
    profile: Profile, plans: Plans, rhythm: Rhythm, tau_s: Floats, answer_s: Floats
) -> Floats:
    """The longest that a downlink waits, by paging or by polling. Infinite if it never arrives.

    The active time is not taken off a sleep, since networks shorten it at will.
    """
    cycle_s = np.maximum(plans.edrx_s, DRX_S)
    paged_s = np.where(
        np.isinf(plans.active_s),
        cycle_s,
        np.maximum(np.minimum(rhythm.longest_gap_s, tau_s), cycle_s),
    )
    is_heard = plans.active_s >= shortest_active_s(profile, plans.edrx_s)
    if profile.downlink_path == "nat":
        is_heard = is_heard & (rhythm.longest_gap_s <= profile.nat_timeout_s)
    asked_s = np.maximum(rhythm.longest_gap_s, np.maximum(answer_s, DRX_S))
    polled_s = np.where(np.isinf(plans.poll_s), np.inf, asked_s)
    return np.minimum(np.where(is_heard, paged_s, np.inf), polled_s)


def needs_met(profile: Profile, module: Module, plans: Plans, wait_s: Floats) -> dict[str, Mask]:
    """By the profile's field. `wait_s` is from `downlink_wait_s`."""
    met = {
        "message_bytes": plans.batch * profile.message_bytes <= module.max_datagram_bytes,
        "max_delay": (plans.batch - 1) * profile.interval_s <= profile.max_delay_s,
        "reply": (plans.rai != RELEASE) | (not profile.reply),
    }
    if profile.listen_after_s:
        is_awake = plans.active_s >= shortest_active_s(profile, plans.edrx_s)
        met["listen_after"] = is_awake & (2 * plans.edrx_s <= profile.listen_after_s)
    if profile.reachable_within_s is not None:
        hears_its_polls = (plans.rai != RELEASE) | np.isinf(plans.poll_s)
        met["reachable_within"] = (wait_s <= profile.reachable_within_s) & hears_its_polls
    return met


_REMEDIES: dict[str, tuple[Knob, ...]] = {
    "message_bytes": ("batching",),
    "max_delay": ("batching",),
    "reply": ("rai",),
    "listen_after": ("timers",),
    "reachable_within": ("timers", "rai"),
}


def why_unmet(need: str, profile: Profile, module: Module) -> str:
    if need == "message_bytes" and profile.message_bytes > module.max_datagram_bytes:
        return (
            f"{profile.message_bytes} bytes do not fit {module.name or 'an unknown module'}'s "
            f"datagram of {module.max_datagram_bytes}. Send smaller messages"
        )
    if need == "reachable_within" and (within_s := profile.reachable_within_s or 0) < DRX_S:
        return (
            f"{format_duration(within_s)} is less than one paging cycle. "
            f"Allow at least {format_duration(DRX_S)}"
        )
    fixed = " and ".join(knob for knob in _REMEDIES[need] if knob not in profile.can_change)
    return f"the current {fixed} settings break it. Add {fixed} to can_change, or relax {need}"
