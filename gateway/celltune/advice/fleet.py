"""One setting for the firmware of many sites."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from celltune.advice.exact import best_settings
from celltune.advice.features import Floats
from celltune.advice.outlook import Outlook, outlooks
from celltune.advice.predictor import Predictor
from celltune.advice.situation import Situation
from celltune.errors import InputError
from celltune.radio.columns import LINK_COLUMNS, connection_parsers
from celltune.radio.link import READING_RANGES, Link
from celltune.radio.profile import Profile
from celltune.radio.settings import Settings
from celltune.tables import Table

MAX_DISTINCT_LINKS = 100_000
SITE_COLUMNS = (*LINK_COLUMNS, "site", "name", "id")


@dataclass(frozen=True)
class FleetOutlook:
    energy_j_per_day: float
    """The mean over sites."""
    battery_years: float
    """The median."""
    battery_years_worst_tenth: float
    """A tenth of the sites last this long or less."""
    battery_years_worst: float
    share_missing_target: float | None
    share_at_risk: float | None
    """Sites that miss the target at the low end of their range."""


@dataclass(frozen=True)
class FleetAdvice:
    sites: int
    settings: Settings
    predicted: FleetOutlook
    baseline_settings: Settings
    baseline: FleetOutlook
    target_years: float | None
    extrapolated: bool
    extrapolated_share: float
    profile: Profile
    bundle: str
    at_commands_by_module: dict[str, tuple[str, ...]] = field(default_factory=dict)
    basis: str = "predicted"


def read_links(table: Table, otherwise: Link) -> Counter[Link]:
    """Each link with its number of rows. What a row leaves blank is taken from `otherwise`."""
    if (ignored := table.titles_besides(SITE_COLUMNS)) and not set(READING_RANGES) & set(
        table.keys
    ):
        raise InputError(
            f"{table.name}: no column holds a reading that we know, and {', '.join(ignored)} "
            f"would be ignored. Name the readings {', '.join(READING_RANGES)}"
        )
    parsers = connection_parsers(table)
    counts: Counter[tuple[Any, ...]] = Counter()
    for block in table.blocks():
        columns = (block.parse(key, partial(_coarse, parsers[key])) for key in LINK_COLUMNS)
        counts.update(zip(*columns, strict=True))
        if len(counts) > MAX_DISTINCT_LINKS:
            raise InputError(
                f"{table.name}: over the limit of {MAX_DISTINCT_LINKS:,} different links. "
                "Use a sample of the sites"
            )
    if not counts:
        raise InputError(f"{table.name}: there are no rows under the header. Add one for each site")
    sites: Counter[Link] = Counter()
    for row, count in counts.items():
        known = {
            key: value for key, value in zip(LINK_COLUMNS, row, strict=True) if value is not None
        }
        sites[replace(otherwise, **known)] += count
    return sites


def make_fleet_advice(
    predictor: Predictor,
    sites_by_link: Mapping[Link, int],
    profile: Profile,
    current: Settings,
    target_years: float | None,
) -> FleetAdvice:
    """The setting that is legal at every site, and best for the objective on average."""
    if len({link.rat for link in sites_by_link}) != 1:
        raise InputError("a fleet needs at least one link, and all on the same technology")
    if target_years is not None and not target_years > 0:
        raise InputError(f"the target of {target_years} years must be above zero")
    counts = np.array(list(sites_by_link.values()))
    situations = [Situation(predictor, link, profile, current) for link in sites_by_link]
    advised = best_settings(dict(zip(situations, counts / counts.sum(), strict=True)))
    now = replace(current, poll_interval_s=advised.poll_interval_s)
    before, after = zip(*(outlooks(each, [now, advised]) for each in situations), strict=True)
    outside = np.average([bool(each.extrapolated_because) for each in after], weights=counts)
    return FleetAdvice(
        sites=int(counts.sum()),
        settings=advised,
        predicted=_summary(after, counts, target_years),
        baseline_settings=now,
        baseline=_summary(before, counts, target_years),
        target_years=target_years,
        extrapolated=bool(outside),
        extrapolated_share=float(outside),
        profile=profile,
        bundle=predictor.bundle.id,
    )


def _summary(each: Iterable[Outlook], counts: Floats, target_years: float | None) -> FleetOutlook:
    energy_j, years, low_years = np.array(
        [(one.energy_j_per_day, one.battery_years, one.battery_years_low) for one in each]
    ).T

    def share_missing(lives_years: Floats) -> float | None:
        if target_years is None:
            return None
        return float(np.average(lives_years < target_years, weights=counts))

    median, tenth = np.quantile(years, [0.5, 0.1], weights=counts, method="inverted_cdf")
    return FleetOutlook(
        energy_j_per_day=float(np.average(energy_j, weights=counts)),
        battery_years=float(median),
        battery_years_worst_tenth=float(tenth),
        battery_years_worst=float(years.min()),
        share_missing_target=share_missing(years),
        share_at_risk=share_missing(low_years),
    )


def _coarse(parser: Callable[[str], Any], cell: str) -> Any:
    """Readings to the whole dB, which is finer than they repeat, so that sites share links."""
    if isinstance(value := parser(cell), float):
        return None if math.isnan(value) else round(value)
    return value
