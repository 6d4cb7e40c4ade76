import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from celltune.emulator.dialects import DIALECTS
from celltune.emulator.modem import EmulatedModem
from celltune.emulator.network import Network, Request
from celltune.modem import replies
from celltune.modem.families import FAMILIES, recognise
from celltune.modem.families.neul import parse_nuestats
from celltune.modem.framing import MAX_LINE_BYTES, LineSplitter, Reply
from celltune.radio.settings import Timers


def decode(lines):
    """Everything that our parsers make of a reply, under the names that the real replies use."""
    found = dict(parse_nuestats(lines))
    for registration in replies.parse_registrations(lines):
        found |= vars(registration)
        found |= {"n": registration.report_level, "registered": registration.registered}
    if psm := replies.parse_psm_request(lines):
        found |= {"requested_tau_s": psm.tau_s, "requested_active_timer_s": psm.active_timer_s}
    if edrx := replies.parse_edrx(lines, "NB-IoT"):
        found |= {
            "requested_edrx_s": edrx.requested_s,
            "edrx_s": edrx.granted_s,
            "ptw_s": edrx.ptw_s,
        }
    return found


@pytest.fixture
def real_replies(real_data):
    samples = map(json.loads, (real_data / "modem_replies.jsonl").read_text().splitlines())
    return [sample for sample in samples if sample["family"] in DIALECTS]


def test_real_replies_decode_whole_and_byte_by_byte(real_replies):
    used = re.compile(r"AT\+(NUESTATS(=ALL)?|CEREG\?|CPSMS\?|CEDRXRDP)")
    checked = 0
    for sample in real_replies:
        if sample["command"] and not used.fullmatch(sample["command"]):
            continue
        data = "".join(f"\r\n{line}\r\n" for line in sample["reply"]).encode()
        splitter = LineSplitter()
        lines = [line for byte in data for line in splitter.feed(bytes([byte]))]
        assert lines == LineSplitter().feed(data)
        found = decode(lines)
        for key in sample["expect"].keys() & {*found, "ecl", "tx_power_dbm", "rsrp_dbm"}:
            assert found.get(key) == sample["expect"][key], (sample["reply"], key)
            checked += 1
    assert checked > 70


def shape(line):
    return re.sub(r"-?\b[0-9A-F]+\b", "#", line)


@pytest.mark.parametrize("family", DIALECTS)
@pytest.mark.parametrize("command", ["AT+NUESTATS", "AT+CPSMS?", "AT+NPTWEDRXS?", "AT+NRB"])
def test_the_emulator_prints_the_real_shapes(real_replies, family, command):
    stored = Request(psm=True, edrx=True, cycle="0101")
    modem = EmulatedModem(DIALECTS[family], Network(), stored, "0" * 15)
    real = [
        list(map(shape, sample["reply"]))
        for sample in real_replies
        if (sample["family"], sample["command"]) == (family, command)
    ]
    printed = list(map(shape, modem.run(command, 0)))
    assert printed in real or printed[:-1] in real


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('+CEREG: 5,1,"0A01","77",7,,,"00100001","00100011"', (5, 1, None, 60, 10_800)),
        ('+CEREG: 5,"0A01","77",7,,,"00000000","00100011"', (None, 5, None, 0, 10_800)),
        ("+CEREG:1,0001,00000101,9,,,,00000011", (None, 1, None, None, 1800)),
        ("+CEREG:5,3,0001,00000101,9,0,15", (5, 3, 15, None, None)),
        ('+CEREG: 4,1,"0A01","77",9,,,"00000000","01100000"', (4, 1, None, None, None)),
        ("+CEREG:2", (None, 2, None, None, None)),
    ],
)
def test_both_shapes_of_cereg(line, expected):
    assert replies.parse_registrations([line]) == [replies.Registration(*expected)]


def test_stored_timers_mean_nothing_while_psm_is_off():
    assert replies.parse_psm_request(["+CPSMS:0,,,00100001,00000101"]) == Timers()
    assert replies.parse_psm_request(["+CPSMS:1,,,00100001,00000101"]) == Timers(10, 3600)


def test_sentinels_are_unknown():
    lines = ["Signal power:-905", 'NUESTATS: "RADIO","TX power",-32768', "NUESTATS:RADIO,ECL:255"]
    assert parse_nuestats(lines) == {"rsrp_dbm": -90.5}


@pytest.mark.parametrize(
    ("said", "family"),
    [("SARA-N211-02X", 0), ("SARA-N210", 0), ("BC95GJB-02-STD", 1), ("BC68JA", 1)],
)
def test_models_are_recognised(said, family):
    assert recognise(said)[0] is FAMILIES[family]


@pytest.mark.parametrize("said", ["SARA-R410M", "Quectel_BC66", "BC95HB-02-STD_900", "SIM7020E"])
def test_other_models_are_not(said):
    assert recognise(said) is None


def test_echo_is_dropped_and_a_banners_ok_is_not_an_answer():
    reply = Reply("AT+CGMM")
    for line in ("at+cgmm", "\ufffdREBOOT_CAUSE_SECURITY_PMU_POWER_ON_RESET", "Neul", "OK"):
        reply.take(line)
    assert (reply.lines, reply.rebooted) == (["Neul"], True)


def test_endless_noise_is_dropped_whole():
    splitter = LineSplitter()
    for _ in range(5):
        assert splitter.feed(b"x" * MAX_LINE_BYTES) == []
    assert splitter.feed(b"OK\r\nERROR\r\n") == ["ERROR"]


@given(
    st.sampled_from([b"+CEREG:", b"+CPSMS:", b"+CEDRXRDP:", b"+CEDRXS:", b"+COPS:", b"ECL:", b""]),
    st.binary(max_size=40) | st.text('0125,"- ', max_size=60).map(str.encode),
)
def test_no_bytes_upset_a_parser(prefix, rest):
    lines = LineSplitter().feed(prefix + rest + b"\r\n")
    assert all(isinstance(value, int | float | None) for value in decode(lines).values())
    assert replies.parse_edrx_request_s(lines, "NB-IoT") != 0
    assert re.fullmatch(r"\d{5,6}", replies.parse_plmn(lines) or "00000")
