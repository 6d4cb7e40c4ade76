"""What sets one family of modems apart: a small table, and the commands spelt from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from celltune.modem.replies import EDRX_ACCESS_TYPES
from celltune.radio.settings import Rai, Timers
from celltune.radio.timers import ACTIVE_TIMER, TAU, Rat, encode_edrx

Readings = dict[str, float]
"""By name with unit, such as `rsrp_dbm`. What the modem does not know is left out."""


@dataclass(frozen=True)
class Family:
    name: str
    model_pattern: str
    """Finds the model in the reply to AT+CGMM or ATI."""
    timer_quote: str = '"'
    readings_command: str = "AT"
    parse_readings: Callable[[Sequence[str]], Readings] = field(default=lambda lines: {})
    send_template: str | None = None
    rai_flags: Mapping[Rai, str] = field(default_factory=dict)

    def psm_command(self, timers: Timers) -> str:
        if timers.active_timer_s is None:
            return "AT+CPSMS=0"
        quote = self.timer_quote
        tau = f"{quote}{TAU.encode(timers.tau_s)}{quote}" if timers.tau_s else ""
        return f"AT+CPSMS=1,,,{tau},{quote}{ACTIVE_TIMER.encode(timers.active_timer_s)}{quote}"

    def edrx_command(self, timers: Timers, rat: Rat) -> str:
        if timers.edrx_s is None:
            return f"AT+CEDRXS=0,{EDRX_ACCESS_TYPES[rat]}"
        return f'AT+CEDRXS=1,{EDRX_ACCESS_TYPES[rat]},"{encode_edrx(timers.edrx_s, rat)}"'

    def send_command(self, rai: Rai) -> str | None:
        return self.send_template and self.send_template.format(flag=self.rai_flags[rai])
