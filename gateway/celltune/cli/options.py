"""Flags for a link, a profile and current settings, and the objects that they add up to."""

from collections.abc import Callable, Mapping
from dataclasses import Field, fields
from typing import Any, get_args

import click

from celltune.cli.plumbing import fields_as_flags, flag
from celltune.radio.durations import format_duration, parse_duration_s
from celltune.radio.link import Link
from celltune.radio.profile import Profile, parse_profile, typed_name
from celltune.radio.settings import DEFAULT_SETTINGS, RAIS, Settings, parse_rai
from celltune.radio.timers import Rat

OFF = "off"
LINK_KEYS = tuple(spec.name for spec in fields(Link))
TIMER_KEYS = ("current_active_timer", "current_tau", "current_edrx")


class Duration(click.ParamType):  # type: ignore[type-arg]
    name = "duration"

    def __init__(self, *, or_off: bool = False) -> None:
        self._or_off = or_off

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if self._or_off and str(value).casefold() == OFF:
            return OFF
        try:
            return parse_duration_s(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def with_options(*options: click.Option) -> Callable[[click.Command], click.Command]:
    def add(command: click.Command) -> click.Command:
        command.params[:0] = options
        return command

    return add


def _option(key: str, kind: Any, text: str, metavar: str | None = None) -> click.Option:
    return click.Option([flag(key)], type=kind, help=text, metavar=metavar)


def _profile_option(spec: Field[Any]) -> click.Option:
    name, text = typed_name(spec.name), spec.metadata["help"]
    default: Any = spec.default
    if isinstance(default, bool):
        return click.Option([f"--{name}/--no-{name}"], default=None, help=text)
    if choices := spec.metadata.get("choices"):
        many = isinstance(default, tuple)
        metavar = ("," if many else "|").join(choices)
        shown = ",".join(default) if many else default
    elif name != spec.name:
        metavar, shown = "DURATION", default is not None and format_duration(default)
    else:
        metavar, shown = "NUMBER", default is not None and f"{default:g}"
    text += f" [default: {shown}]" if shown else ""
    return _option(name, str, text, metavar)


LINK_OPTIONS = (
    _option("module", str, "Such as SARA-N211 or BC95-G.", "NAME"),
    _option("operator", str, "The network's PLMN, such as 24201.", "PLMN"),
    _option("ecl", int, "Coverage level: 0, 1 or 2."),
    _option("rsrp_dbm", float, "Received signal power."),
    _option("tx_power_dbm", float, "Transmit power."),
    _option("rat", click.Choice(get_args(Rat), case_sensitive=False), "[default: NB-IoT]"),
)
PROFILE_OPTIONS = tuple(_profile_option(spec) for spec in fields(Profile))
CURRENT_OPTIONS = (
    _option("current_active_timer", Duration(or_off=True), "T3324 now, or off for no PSM."),
    _option("current_tau", Duration(or_off=True), "T3412 now."),
    _option("current_edrx", Duration(or_off=True), "The eDRX cycle now, or off."),
    _option("current_rai", str, "RAI now.", "|".join(RAIS)),
    _option("current_messages_per_datagram", int, "Batching now."),
)


def given(flags: Mapping[str, Any], keys: Any) -> dict[str, Any]:
    return {key: flags[key] for key in keys if flags[key] is not None}


def link_from(flags: Mapping[str, Any]) -> Link:
    with fields_as_flags():
        return Link(**given(flags, LINK_KEYS))


def profile_from(flags: Mapping[str, Any]) -> Profile:
    with fields_as_flags():
        return parse_profile(given(flags, (option.name for option in PROFILE_OPTIONS)))


def current_from(flags: Mapping[str, Any]) -> Settings:
    """Timers that are not given are the stated defaults."""
    values = vars(DEFAULT_SETTINGS).copy()
    if flags["current_active_timer"] == OFF:
        values["tau_s"] = None
    for key, value in given(flags, TIMER_KEYS).items():
        values[key.removeprefix("current_") + "_s"] = None if value == OFF else value
    if (count := flags["current_messages_per_datagram"]) is not None:
        values["messages_per_datagram"] = count
    with fields_as_flags("current_"):
        values["rai"] = parse_rai(flags["current_rai"] or "")
        return Settings(**values)
