"""Many settings at once, as arrays that broadcast, and the rhythm of uplinks that follows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from celltune.advice.features import Floats
from celltune.radio.profile import Profile
from celltune.radio.settings import RAIS, Settings

Ints = NDArray[np.int_]

# The paging cycle without eDRX. Cells choose their own; this is the usual one.
DRX_S = 2.56


class Plans(NamedTuple):
    active_s: Floats
    """Infinite without PSM: the modem never stops listening."""
    tau_s: Floats
    """NaN when left to the network."""
    edrx_s: Floats
    """Zero without eDRX."""
    rai: Ints
    batch: Ints
    poll_s: Floats
    """Infinite without polling."""

    @classmethod
    def of(cls, settings: Sequence[Settings]) -> "Plans":
        rows = [
            (
                math.inf if each.active_timer_s is None else each.active_timer_s,
                each.tau_s or math.nan,
                each.edrx_s or 0,
                RAIS.index(each.rai),
                each.messages_per_datagram,
                each.poll_interval_s or math.inf,
            )
            for each in settings
        ]
        active_s, tau_s, edrx_s, rai, batch, poll_s = np.array(rows, dtype=float).T
        return cls(active_s, tau_s, edrx_s, rai.astype(int), batch.astype(int), poll_s)

    def settings(self, place: Sequence[int | np.intp]) -> Settings:
        active_s, tau_s, edrx_s, rai, batch, poll_s = (
            array[tuple(at if size > 1 else 0 for at, size in zip(place, array.shape, strict=True))]
            for array in self
        )
        return Settings(
            active_timer_s=_seconds(active_s),
            tau_s=_seconds(tau_s),
            edrx_s=_seconds(edrx_s) or None,
            rai=RAIS[int(rai)],
            messages_per_datagram=int(batch),
            poll_interval_s=_seconds(poll_s),
        )


class Rhythm(NamedTuple):
    """One period: a send, `keepalives` short gaps, then `rests` equal gaps parted by polls."""

    period_s: Floats
    keepalives: Floats
    rests: Floats
    rest_s: Floats
    longest_gap_s: Floats

    @classmethod
    def of(cls, profile: Profile, batch: Ints, poll_s: Floats) -> "Rhythm":
        period_s = batch.astype(np.float64) * profile.interval_s
        # Listening is no use once the NAT has closed the path, so small uplinks hold it open.
        held_open_s = np.minimum(profile.listen_after_s, period_s)
        is_needed = (profile.downlink_path == "nat") & (poll_s > profile.nat_timeout_s)
        keepalives = is_needed * np.maximum(np.ceil(held_open_s / profile.nat_timeout_s) - 1, 0)
        left_s = period_s - keepalives * profile.nat_timeout_s
        rests = np.maximum(np.ceil(left_s / poll_s), 1)
        rest_s = left_s / rests
        longest_gap_s = np.maximum(rest_s, (keepalives > 0) * profile.nat_timeout_s)
        return cls(period_s, keepalives, rests, rest_s, longest_gap_s)

    @property
    def polls(self) -> Floats:
        """Uplinks in a period besides the send."""
        return self.keepalives + self.rests - 1


def _seconds(value: Floats) -> float | None:
    seconds = float(value)
    if not math.isfinite(seconds):
        return None
    return int(seconds) if seconds.is_integer() else seconds
