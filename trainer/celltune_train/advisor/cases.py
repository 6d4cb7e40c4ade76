"""Random links and profiles, of the kinds that people ask about."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar, get_args

import numpy as np

from celltune.bundle.manifest import Domain
from celltune.radio.durations import DAY_S
from celltune.radio.link import ECL_BELOW_RSRP_DBM, Link
from celltune.radio.profile import DownlinkPath, Objective, Profile

T = TypeVar("T")


def random_link(rng: np.random.Generator, domain: Domain) -> Link:
    rsrp_dbm = rng.uniform(-130, -55)
    felt_dbm = rsrp_dbm + rng.normal(0, 4)
    readings: dict[str, Any] = {
        "ecl": sum(felt_dbm < limit_dbm for limit_dbm in ECL_BELOW_RSRP_DBM),
        "rsrp_dbm": rsrp_dbm,
        "tx_power_dbm": float(np.clip(-75 - felt_dbm, -30, 23)),
    }
    return Link(
        _pick(rng, [*domain.modules * 3, None, "nRF9160", "BG96"]),
        _pick(rng, [*domain.operators * 3, None]),
        **{key: value for key, value in readings.items() if rng.random() > 0.15},
    )


def random_profile(rng: np.random.Generator) -> Profile:
    def spread(low: float, high: float) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    def sometimes(share: float, value: int) -> int:
        return value if rng.random() < share else 0

    interval_s = spread(60, 2 * DAY_S)
    energy, delay, throughput = np.ones(3) if rng.random() < 0.5 else rng.dirichlet(np.ones(3))
    return Profile(
        message_bytes=spread(4, 400),
        interval_s=interval_s,
        max_delay_s=sometimes(0.6, interval_s * spread(1, 100)),
        reply=rng.random() < 0.5,
        listen_after_s=sometimes(0.25, spread(5, 1800)),
        reachable_within_s=sometimes(0.35, spread(10, DAY_S)) or None,
        downlink_path=_pick(rng, get_args(DownlinkPath)),
        objective=_pick(rng, get_args(Objective)),
        energy_weight=energy,
        delay_weight=delay,
        throughput_weight=throughput,
    )


def _pick(rng: np.random.Generator, options: Sequence[T]) -> T:
    return options[int(rng.integers(len(options)))]
