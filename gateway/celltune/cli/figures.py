"""Numbers as people should see them, with no more digits than they deserve."""

from celltune.radio.durations import YEAR_DAYS, format_duration

# No cell is rated for longer, whatever the arithmetic says.
LONGEST_LIFE_YEARS = 15


def life(years: float) -> str:
    if years >= LONGEST_LIFE_YEARS:
        return f"{LONGEST_LIFE_YEARS}+ years"
    if years >= 1:
        return f"{years:.1f} years"
    days = years * YEAR_DAYS
    if days >= 60:
        return f"{years * 12:.1f} months"
    return f"{days:.0f} days" if days >= 2 else f"{days * 24:.1f} hours"


def life_range(low_years: float, high_years: float) -> str:
    low, high = life(low_years), life(high_years)
    if low == high:
        return low
    unit = " " + high.split()[1]
    return f"{low.removesuffix(unit)} to {high}"


def joules(energy_j: float) -> str:
    if abs(energy_j) < 0.005:
        return "0 J"
    decimals = 0 if abs(energy_j) >= 100 else 1 if abs(energy_j) >= 10 else 2
    return f"{energy_j:,.{decimals}f} J"


def wait(duration_s: float) -> str:
    if duration_s < 120:
        return f"{duration_s:.1f}s"
    return f"{duration_s / 60:.0f}m" if duration_s < 7200 else f"{duration_s / 3600:.1f}h"


def timer(duration_s: float | None, otherwise: str = "off") -> str:
    return otherwise if duration_s is None else format_duration(duration_s)
