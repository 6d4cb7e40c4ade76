"""`celltune advise`."""

import threading
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from celltune.cli import options
from celltune.cli.plumbing import (
    bundle_option,
    fields_as_flags,
    flag,
    json_option,
    print_json,
    start_logging,
    verbose_option,
)
from celltune.errors import CelltuneError, ModemError

if TYPE_CHECKING:
    from celltune.advice.predictor import Predictor
    from celltune.agent.config import ModemConfig
    from celltune.agent.findings import Findings


@options.with_options(*options.LINK_OPTIONS, *options.PROFILE_OPTIONS, *options.CURRENT_OPTIONS)
@click.command()
@click.option("--port", metavar="PORT", help="Read the link and the timers from this modem.")
@click.option("--baud", default=9600, type=click.IntRange(1200, 4_000_000), help="[default: 9600]")
@click.option("--apply", is_flag=True, help="Write the timers to it, and check the grant.")
@bundle_option
@json_option
@verbose_option
def advise(
    port: str | None,
    baud: int,
    apply: bool,
    bundle: Path | None,
    as_json: bool,
    verbose: bool,
    **flags: Any,
) -> None:
    """Say what to set, what it will save, and why.

    Describe the link with flags, any of which may be left out, or read it with --port.
    Durations are typed as 90s, 15m, 6h or 2d.
    """
    link, profile = options.link_from(flags), options.profile_from(flags)
    current = options.current_from(flags)
    timers_given = options.given(flags, options.TIMER_KEYS)
    if port and (twice := [*options.given(flags, options.LINK_KEYS), *timers_given]):
        raise click.UsageError(f"--port reads {flag(twice[0])} from the modem. Give one of them")
    if apply and not port:
        raise click.UsageError("--apply needs a modem to write to. Add --port")

    from celltune import api
    from celltune.advice.advisor import make_advice
    from celltune.advice.predictor import Predictor
    from celltune.advice.situation import Situation

    predictor = Predictor.load(bundle)
    applied = None
    if port:
        from celltune.agent.config import ModemConfig

        start_logging(verbose=verbose)
        modem = ModemConfig("modem", port, baud, profile, current)
        found = _tune(modem, predictor, apply=False)
        assert found.forecast is not None
        advice, source = found.forecast.advice, "what the network grants now"
        applied = _tune(modem, predictor, apply=True) if apply else None
    else:
        with fields_as_flags("current_"):
            situation = Situation(predictor, link, profile, current)
        advice = make_advice(situation, held=current.timers if timers_given else None)
        source = "the --current flags" if timers_given else "assumed; see the --current flags"
    advice = api.with_commands(advice)

    if as_json:
        print_json({**vars(advice), "applied": applied and _summary(applied)})
    else:
        from celltune.cli import advice_view

        advice_view.show_advice(advice, source)
        if applied:
            advice_view.show_applied(applied)
    if applied and any(note.kind not in _WENT_WELL for note in applied.notes):
        raise CelltuneError("the modem does not run the advice; the notes above say why")


# A grant that differs from the request, yet meets the profile and costs no more, is no failure.
_WENT_WELL = ("changed", "unchanged", "not_granted")


def _tune(modem: "ModemConfig", predictor: "Predictor", *, apply: bool) -> "Findings":
    from celltune.agent.host import default_state_dir
    from celltune.agent.records import Records
    from celltune.agent.tuner import Tuner
    from celltune.clock import Clock

    records = Records(default_state_dir()) if apply else None
    with closing(Tuner(modem, predictor, records, Clock(), threading.Event())) as tuner:
        findings = tuner.run_pass()
    if findings.fault:
        raise CelltuneError(findings.fault)
    if findings.forecast is None:
        reasons = "; ".join(note.reason for note in findings.notes)
        raise ModemError(f"{modem.port}: {reasons}. Check the antenna and the SIM, and try again")
    return findings


def _summary(applied: "Findings") -> dict[str, Any]:
    assert applied.seen is not None and applied.forecast is not None  # noqa: PT018
    return {
        "requested": applied.seen.requested,
        "granted": applied.seen.grant.timers,
        "psm_state": applied.seen.psm_state,
        "edrx_state": applied.seen.edrx_state,
        "predicted": applied.forecast.granted,
        "timers_only": applied.forecast.timers_only,
        "events": [note._asdict() for note in applied.notes],
    }
