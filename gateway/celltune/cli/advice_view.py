"""Advice, laid out for a terminal."""

from collections.abc import Iterable, Mapping

from rich.console import Console
from rich.table import Table

from celltune.advice.advisor import Advice
from celltune.advice.fleet import FleetAdvice, FleetOutlook
from celltune.advice.outlook import Outlook
from celltune.cli.figures import joules, life, life_range, timer, wait
from celltune.cli.plumbing import console
from celltune.radio.durations import format_duration
from celltune.radio.link import Link
from celltune.radio.profile import Profile
from celltune.radio.settings import Settings

_NAMES = {"tau": "TAU", "rai": "RAI"}


def show_advice(advice: Advice, baseline_source: str) -> None:
    out, profile = console(), advice.profile
    out.print(_link(advice.link), style="bold")
    out.print(_traffic(profile))
    if advice.extrapolated:
        _section(out, "Extrapolated, so ranges are wider", advice.extrapolated_because, "yellow")
    out.print()
    figures = _figures(advice.baseline, profile), _figures(advice.predicted, profile)
    out.print(_comparison(advice, *figures))

    total_j = advice.baseline.energy_j_per_day
    savings = (
        f"{_NAMES.get(knob, knob)}: {joules(saved_j)} ({saved_j / total_j:z.0%})"
        for knob, saved_j in advice.savings_j_per_day.items()
    )
    _section(out, "Saved a day, taken in this order", savings)
    reasons = list(advice.reasons)
    if unmet := advice.baseline.unmet_needs:
        reasons.append(f"The settings now do not meet {' and '.join(unmet)}.")
    _section(out, "Why", reasons)
    blocks = {
        "Paste into the modem": advice.at_commands,
        "Then check what the network granted": advice.at_commands and ("AT+CEREG=4", "AT+CEREG?"),
        "Send each datagram with": (advice.send_command,) if advice.send_command else (),
    }
    _commands(out, blocks)
    _section(out, "Assumptions", [f"Now is {baseline_source}.", _battery(profile)])


def show_fleet(advice: FleetAdvice, baseline_source: str) -> None:
    out, target_years = console(), advice.target_years
    out.print(f"One setting for {advice.sites:,} sites", style="bold")
    out.print(_traffic(advice.profile))
    if advice.extrapolated:
        out.print(f"Extrapolated for {advice.extrapolated_share:.1%} of them.", style="yellow")
    out.print()
    figures = (_fleet_figures(each, target_years) for each in (advice.baseline, advice.predicted))
    out.print(_comparison(advice, *figures))
    by_module = advice.at_commands_by_module.items()
    _commands(out, {f"In the firmware, for module {module}": lines for module, lines in by_module})
    _section(out, "Assumptions", [f"Now is {baseline_source}.", _battery(advice.profile)])


def show_applied(lines: list[str], timers_only: Outlook, as_advised: Outlook) -> None:
    outlooks = {
        "as the firmware sends now": timers_only,
        "with the advised RAI and batching": as_advised,
    }
    figures = (
        f"predicted {firmware}: {joules(each.energy_j_per_day)} a day, {life(each.battery_years)}"
        for firmware, each in outlooks.items()
    )
    _section(console(), "On the modem", [*lines, *figures])


def _traffic(profile: Profile) -> str:
    return (
        f"{profile.message_bytes} bytes every {format_duration(profile.interval_s)}, "
        f"objective {profile.objective}. All figures are predicted."
    )


def _link(link: Link) -> str:
    parts = [f"{link.module or 'Unknown module'} on {link.operator or 'an unknown network'}"]
    parts += [link.rat] if link.rat != "NB-IoT" else []
    for form, value in (
        ("ECL {}", link.ecl),
        ("RSRP {:g} dBm", link.rsrp_dbm),
        ("TX {:g} dBm", link.tx_power_dbm),
    ):
        parts += [] if value is None else [form.format(value)]
    return ", ".join(parts)


def _comparison(
    advice: Advice | FleetAdvice, now: dict[str, str], advised: dict[str, str]
) -> Table:
    table = Table("", box=None, pad_edge=False)
    table.add_column("Now", justify="right")
    table.add_column("Advised", justify="right")
    now = {**_settings(advice.baseline_settings), "": "", **now}
    advised = {**_settings(advice.settings), "": "", **advised}
    for label in now:
        if not now[label] == advised[label] == joules(0):
            is_headline = label.startswith(("Energy a day", "Battery life"))
            table.add_row(label, now[label], advised[label], style="bold" * is_headline)
    return table


def _settings(settings: Settings) -> dict[str, str]:
    rows = {
        "Active timer (T3324)": timer(settings.active_timer_s, "no PSM"),
        "TAU (T3412)": timer(settings.tau_s, "network's"),
        "eDRX": timer(settings.edrx_s),
        "RAI": settings.rai,
        "Messages a datagram": str(settings.messages_per_datagram),
    }
    if settings.poll_interval_s:
        rows["Poll at least every"] = timer(settings.poll_interval_s)
    return rows


def _figures(outlook: Outlook, profile: Profile) -> dict[str, str]:
    by_state = outlook.energy_j_per_day_by_state.items()
    rows = {
        "Energy a day": joules(outlook.energy_j_per_day),
        **{f"  {_NAMES.get(state, state)}": joules(spent_j) for state, spent_j in by_state},
        "Battery life": life(outlook.battery_years),
        "  likely range": life_range(outlook.battery_years_low, outlook.battery_years_high),
        "  if PSM is refused": life(outlook.battery_years_if_psm_refused),
        "  if RAI is ignored": life(outlook.battery_years_if_rai_ignored),
        "Mean delay": wait(outlook.delay_s),
        "Throughput": f"{outlook.throughput_bps:,.0f} bit/s",
    }
    if profile.reachable_within_s is not None:
        wait_s = outlook.downlink_wait_s
        rows["Longest downlink wait"] = "unreachable" if wait_s is None else wait(wait_s)
    return rows


def _fleet_figures(outlook: FleetOutlook, target_years: float | None) -> dict[str, str]:
    rows = {
        "Energy a day, mean": joules(outlook.energy_j_per_day),
        "Battery life, median": life(outlook.battery_years),
        "  worst tenth, at most": life(outlook.battery_years_worst_tenth),
        "  worst site": life(outlook.battery_years_worst),
    }
    if target_years is not None:
        rows[f"Sites that miss {target_years:g} years"] = f"{outlook.share_missing_target:.1%}"
        rows["  at the low end of their range"] = f"{outlook.share_at_risk:.1%}"
    return rows


def _commands(out: Console, blocks: Mapping[str, tuple[str, ...]]) -> None:
    for title, lines in blocks.items():
        if lines:
            out.print(f"\n{title}", style="bold")
            for line in lines:
                out.print(f"  {line}", soft_wrap=True)


def _battery(profile: Profile) -> str:
    return (
        f"A {profile.battery_wh:g} Wh battery, {profile.usable_share:.0%} usable, losing "
        f"{profile.self_discharge_per_year * 100:g}% a year. At {profile.supply_v:g} V the host "
        f"draws {profile.host_ua:g} uA, and the SIM {profile.sim_ua:g} uA out of PSM. "
        f"{profile.retry_share * 100:g}% of connections are repeated, and the modem re-attaches "
        f"every {format_duration(profile.reattach_interval_s)}. Each has a flag."
    )


def _section(out: Console, title: str, lines: Iterable[str], style: str = "") -> None:
    out.print(f"\n{title}", style=f"bold {style}")
    bullets = Table.grid(padding=(0, 1))
    for line in lines:
        bullets.add_row("  -", line)
    out.print(bullets)
