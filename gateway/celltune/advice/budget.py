"""From the cost of single events to energy a day and battery life. docs/model.md has the rules."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from celltune.advice.features import Floats, Mask
from celltune.advice.plans import DRX_S, Plans, Rhythm
from celltune.radio.durations import DAY_S, YEAR_DAYS
from celltune.radio.profile import Profile

# At coverage levels 0, 1 and 2, from Quectel's Low Power Design Guide for the BC95 family.
TAU_J = (1.2, 6.3, 11.1)
ATTACH_J = (5.2, 10.0, 24.6)

# 3GPP's default T3412.
NETWORK_TAU_S = 54 * 60
PAGING_WINDOW_S = 5.12


@dataclass(frozen=True)
class Charges:
    """What everything but a connection costs on one link."""

    paging_j: float
    tau_j: float
    attach_j: float
    sleep_w: float
    idle_w: float
    network_tau_s: float = NETWORK_TAU_S
    paging_window_s: float = PAGING_WINDOW_S

    def tau_s(self, plans: Plans) -> Floats:
        return np.where(np.isnan(plans.tau_s), self.network_tau_s, plans.tau_s)


class Connections(NamedTuple):
    """What each plan's connections cost, on average."""

    send_j: Floats
    poll_j: Floats
    connected_s: Floats


class Day(NamedTuple):
    energy_j: dict[str, Floats]
    """The modem's, by state."""
    awake_share: Floats
    """Of the time, spent out of PSM."""
    is_saturated: Mask
    """Uplinks come faster than connections end."""

    @property
    def total_j(self) -> Floats:
        first, *rest = self.energy_j.values()
        return sum(rest, first)


def spend_day(
    profile: Profile, plans: Plans, rhythm: Rhythm, each: Connections, charges: Charges
) -> Day:
    tau_s = charges.tau_s(plans)
    taus, listening_s, sleep_s = _gaps(rhythm.rests, rhythm.rest_s, each, plans.active_s, tau_s)
    if rhythm.keepalives.any():
        short = _gaps(rhythm.keepalives, profile.nat_timeout_s, each, plans.active_s, tau_s)
        taus, listening_s, sleep_s = taus + short[0], listening_s + short[1], sleep_s + short[2]

    # With eDRX the modem still hears every occasion in a window, once a cycle.
    window_s = charges.paging_window_s
    heard_share = window_s / np.maximum(plans.edrx_s, window_s)
    listening_w = charges.idle_w + heard_share * (charges.paging_j / DRX_S)

    # Connections that overlap merge into one, which cannot last longer than the period.
    load = (1 + rhythm.polls) * each.connected_s / rhythm.period_s
    periods = DAY_S / rhythm.period_s
    connections = periods * (1 + profile.retry_share) / np.maximum(load, 1)
    attaches = np.full_like(periods, DAY_S / profile.reattach_interval_s)
    energy_j = {
        "sending": connections * each.send_j,
        "polling": connections * rhythm.polls * each.poll_j,
        "reattaching": attaches * charges.attach_j,
        "listening": listening_s * periods * listening_w,
        "tau": taus * (periods * charges.tau_j),
        "sleep": sleep_s * (periods * charges.sleep_w),
    }
    return Day(energy_j, 1 - sleep_s / rhythm.period_s, load > 1)


def _gaps(
    count: Floats, gap_s: Floats | float, each: Connections, active_s: Floats, tau_s: Floats
) -> tuple[Floats, Floats, Floats]:
    """TAUs, seconds of listening and seconds of sleep in `count` gaps between uplinks.

    A connection restarts T3412, so only a longer gap has a TAU. T3324 follows both.
    """
    idle_s = np.maximum(gap_s - each.connected_s, 0)
    taus = np.floor(idle_s / tau_s)
    listening_s = taus * np.minimum(active_s, tau_s) + np.minimum(active_s, idle_s - taus * tau_s)
    return count * taus, count * listening_s, count * np.maximum(idle_s - listening_s, 0)


def battery_years(profile: Profile, modem_j_per_day: Floats, awake_share: Floats) -> Floats:
    capacity_j = profile.battery_wh * 3600
    others_ua = profile.host_ua + profile.sim_ua * awake_share
    drawn_j_per_day = modem_j_per_day + others_ua * (1e-6 * profile.supply_v * DAY_S)
    lost_j_per_year = drawn_j_per_day * YEAR_DAYS + capacity_j * profile.self_discharge_per_year
    return capacity_j * profile.usable_share / lost_j_per_year
