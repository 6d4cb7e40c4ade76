"""u-blox SARA-N2 and Quectel BC95-G/BC68: one Neul chipset, two ways of quoting."""

import re
from collections.abc import Sequence

from celltune.modem.families.family import Family, Readings
from celltune.radio.link import READING_RANGES
from celltune.radio.settings import Rai

# Label: our name, and what the value is divided by.
_STATISTICS = {
    "signal power": ("rsrp_dbm", 10),
    "total power": ("rssi_dbm", 10),
    "tx power": ("tx_power_dbm", 10),
    "snr": ("snr_db", 10),
    "rsrq": ("rsrq_db", 10),
    "ecl": ("ecl", 1),
}
# `NUESTATS: "RADIO","ECL",0`, `NUESTATS:RADIO,ECL:0` or `ECL:0`, by module and firmware.
_LINE = re.compile(r'(?:\+?NUESTATS:\s*"?RADIO"?,\s*)?"?([A-Za-z ]+)"?[:,]\s*(-?[0-9]{1,9})')
_RAI_FLAGS: dict[Rai, str] = {"none": "0x0", "release": "0x200", "release_after_reply": "0x400"}


def parse_nuestats(lines: Sequence[str]) -> Readings:
    readings = {}
    for match in filter(None, map(_LINE.fullmatch, lines)):
        if known := _STATISTICS.get(match[1].casefold()):
            name, divisor = known
            # This also drops the sentinels: -32768, and 255 for the ECL.
            low, high = READING_RANGES.get(name, (-200, 100))
            if low <= (value := int(match[2]) / divisor) <= high:
                readings[name] = value
    return readings


SARA_N2 = Family(
    name="ublox-sara-n2",
    model_pattern=r"(?:SARA-)?N2[0-9]{2}\b|SARA-N2\b",
    readings_command="AT+NUESTATS",
    parse_readings=parse_nuestats,
    send_template='AT+NSOSTF=<socket>,"<ip>",<port>,{flag},<length>,"<hex>"',
    rai_flags=_RAI_FLAGS,
)

BC95 = Family(
    name="quectel-bc95",
    model_pattern=r"BC95-?G|BC68",
    timer_quote="",
    readings_command="AT+NUESTATS",
    parse_readings=parse_nuestats,
    send_template="AT+NSOSTF=<socket>,<ip>,<port>,{flag},<length>,<hex>",
    rai_flags=_RAI_FLAGS,
)
