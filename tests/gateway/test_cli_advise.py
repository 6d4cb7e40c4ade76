import json
from dataclasses import fields

import pytest

from celltune import Profile
from celltune.radio.profile import typed_name
from support import BC95, emulate

LINK = ["--module", "SARA-N211", "--operator", 24201, "--ecl", 0, "--rsrp-dbm", -66]


def test_json_has_the_public_names(celltune):
    result = celltune("advise", *LINK, "--message-bytes", 20, "--interval", "1h", "--json")
    advice = json.loads(result.stdout)
    assert advice["settings"] == {
        "rai": "release",
        "active_timer_s": 0,
        "tau_s": 4200,
        "edrx_s": None,
        "messages_per_datagram": 1,
        "poll_interval_s": None,
    }
    assert advice["predicted"]["energy_j_per_day"] < advice["baseline"]["energy_j_per_day"]
    assert advice["predicted"]["battery_years"] > advice["baseline"]["battery_years"]
    assert (advice["extrapolated"], advice["basis"]) == (False, "predicted")
    assert advice["at_commands"][0] == 'AT+CPSMS=1,,,"00000111","00000000"'


def test_the_terminal_shows_both_sides_and_what_to_paste(celltune):
    text = celltune("advise", *LINK[2:], "--module", "bc95-g", "--interval", "1d").stdout
    for part in ("Advised", "sleep", "if PSM is refused", "RAI: ", "Why", "predicted", "5 Wh"):
        assert part in text
    assert "  AT+CPSMS=1,,,00111011,00000000\n" in text


def test_people_see_fifteen_years_at_most(celltune):
    text = celltune("advise", *LINK, "--interval", "2d", "--battery-wh", 60).stdout
    (line,) = (line for line in text.splitlines() if line.startswith("Battery life"))
    assert line.endswith("15+ years")


def test_every_profile_field_is_a_flag(celltune):
    text = celltune("advise", "--help").stdout
    assert all("--" + typed_name(spec.name).replace("_", "-") in text for spec in fields(Profile))


def test_current_flags_set_the_baseline(celltune):
    flags = ["--current-active-timer", "off", "--current-rai", "release", "--can-change", "timers"]
    advice = json.loads(celltune("advise", *LINK, *flags, "--json").stdout)
    assert advice["baseline_settings"]["active_timer_s"] is None
    assert advice["savings_j_per_day"]["timers"] > 300
    assert advice["savings_j_per_day"]["rai"] == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--interval", "60"], "--interval: '60' is not a duration"),
        (["--interval", "0s"], "--interval: 0s must be between 1s and 366d"),
        (["--battery-wh", "nan"], "--battery-wh"),
        (["--rsrp-dbm", "-660"], "--rsrp-dbm: -660 is outside -156 to -20. If it is in tenths"),
        (["--operator", "Telia"], "--operator: 'Telia' is no PLMN"),
        (["--objective", "speed"], "--objective: 'speed' is not one of"),
        (["--current-tau", "0"], "--current-tau: must be above zero"),
        (["--current-messages-per-datagram", 10**9], "--current-messages-per-datagram"),
        (["--message-bytes", 2000], "no settings meet message_bytes"),
        (["--bundle", "nowhere"], "nowhere/manifest.json is missing"),
        (["--port", "/dev/ttyNone"], "cannot open /dev/ttyNone: there is no such port"),
        (["--port", "/dev/null"], "cannot open /dev/null"),
        (["--port", "x", "--ecl", 1], "--port reads --ecl from the modem"),
        (["--apply"], "Add --port"),
    ],
)
def test_bad_input_is_named(celltune, flags, message):
    result = celltune("advise", "--json", *flags)
    assert result.exit_code
    assert result.stdout == ""
    assert message in result.stderr


def test_a_port_is_only_read_unless_told_to_apply(celltune, tmp_path):
    with emulate(BC95, rsrp_dbm=-91.5, plmn="24202") as port:
        advice = json.loads(celltune("advise", "--port", port.path, "--json").stdout)
        assert (advice["link"]["rsrp_dbm"], advice["link"]["operator"]) == (-91.5, "24202")
        assert advice["baseline_settings"]["active_timer_s"] is None
        assert port.modem.writes == []

        result = celltune("advise", "--port", port.path, "--apply")
        assert port.modem.writes == advice["at_commands"][:1]
    assert result.exit_code == 0
    assert "granted: active 0s, TAU 70m" in result.stdout
    assert (tmp_path / "user-state/celltune/modems/001234567890123.json").exists()


def test_an_unregistered_modem_gets_no_advice(celltune):
    with emulate(registered=False) as port:
        result = celltune("advise", "--port", port.path, "--apply")
    assert result.exit_code == 1
    assert "not registered: searching" in result.stderr
