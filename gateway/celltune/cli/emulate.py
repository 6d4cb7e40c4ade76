"""`celltune emulate`."""

import queue
import secrets
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from celltune.cli.options import Duration
from celltune.cli.plumbing import json_option, on_termination
from celltune.emulator.dialects import DIALECTS
from celltune.emulator.network import Network
from celltune.errors import InputError
from celltune.modem.families import recognise


def _family(_ctx: click.Context, _param: click.Parameter, typed: str) -> str:
    """Also takes a module's name, or the end of a family's."""
    if found := recognise(typed):
        return found[0].name
    for name in DIALECTS:
        if f"-{name}".endswith(f"-{typed.casefold()}"):
            return name
    raise click.BadParameter(f"{typed!r} is not emulated. Use {' or '.join(DIALECTS)}")


@click.command(context_settings={"show_default": True})
@click.argument("family", callback=_family)
@click.option("--link", type=click.Path(path_type=Path), help="Also make this symlink to the port.")
@click.option("--operator", "plmn", default=Network.plmn, type=click.IntRange(10_000, 999_999))
@click.option("--ecl", default=Network.ecl, type=click.IntRange(0, 2))
@click.option("--rsrp-dbm", default=Network.rsrp_dbm, type=click.FloatRange(-156, -20))
@click.option("--tx-power-dbm", default=Network.tx_power_dbm, type=click.FloatRange(-50, 26))
@click.option("--registered/--searching", default=True)
@click.option("--grant-psm/--refuse-psm", "grants_psm", default=True)
@click.option("--grant-edrx-as-asked/--refuse-edrx", "grants_edrx", default=True)
@click.option("--grant-tau", "tau_s", type=Duration(), help="Grant this whatever is asked.")
@click.option("--grant-active-timer", "active_timer_s", type=Duration(), help="Likewise.")
@click.option("--grant-edrx", "edrx_s", type=Duration(), help="Likewise.")
@click.option("--grant-delay", "grant_delay_s", type=Duration(), default="0.5s")
@click.option("--echo", is_flag=True, help="Echo commands.")
@json_option
def emulate(
    family: str, link: Path | None, plmn: int, echo: bool, as_json: bool, **network: Any
) -> None:
    """Put a modem and its network on a pty, print its path, and serve until stopped.

    FAMILY is ublox-sara-n2 or quectel-bc95. The modem starts with PSM and eDRX off.
    """
    from celltune.clock import Clock
    from celltune.emulator.modem import EmulatedModem
    from celltune.emulator.network import Request
    from celltune.emulator.terminal import Terminal

    imei = f"00{secrets.randbelow(10**13):013}"  # 00 is reserved for test devices
    modem = EmulatedModem(DIALECTS[family], Network(str(plmn), **network), Request(), imei)
    modem.echo = echo
    stops: queue.SimpleQueue[None] = queue.SimpleQueue()
    on_termination(lambda: stops.put(None))
    with ExitStack() as stack:
        terminal = stack.enter_context(Terminal(modem, Clock()))
        if link:
            _make_link(link, terminal.path)
            stack.callback(link.unlink, missing_ok=True)
        # One line, since whoever started us reads it while we run on.
        port = terminal.path
        click.echo(f'{{"port": "{port}", "family": "{family}"}}' if as_json else port)
        stops.get()


def _make_link(link: Path, port: str) -> None:
    try:
        # A link that a killed emulator left behind dangles, or points at the pty that we now have.
        if link.is_symlink() and (not link.exists() or link.samefile(port)):
            link.unlink()
        link.symlink_to(port)
    except OSError as error:
        raise InputError(f"--link {link}: {error.strerror}. Choose a free path") from error
