import csv
import io

import pytest

from celltune import Link, predict
from support import run

HEADER = "module,operator,ecl,rsrp_dbm,tx_power_dbm,payload_bytes,rai"
CLEAN = f"""{HEADER}
SARA-N211,24201,0,-66.5,-11,20,none
BC95-G,24202,1,-110,23,512,release
,,,,,100,release_after_reply
"""


@pytest.fixture
def predicted(celltune, tmp_path):
    def rows(content):
        path = tmp_path / "links.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        result = celltune("predict", path)
        return result, list(csv.DictReader(io.StringIO(result.stdout)))

    return rows


def test_rows_come_back_with_the_apis_figures(predicted):
    result, (first, second, third) = predicted(CLEAN)
    assert result.stdout.startswith(f"{HEADER},energy_j,energy_j_p10,energy_j_p50,energy_j_p90,")
    expected = predict(Link("SARA-N211", "24201", 0, -66.5, -11), 20)
    assert first["rsrp_dbm"] == "-66.5"
    assert float(first["energy_j"]) == pytest.approx(expected.energy_j.mean, rel=1e-5)
    assert float(first["rtt_s_p90"]) == pytest.approx(expected.rtt_s.p90, rel=1e-5)
    assert float(first["throughput_bps_p50"]) == pytest.approx(160 / expected.connected_s.p50, 1e-5)
    assert second["rtt_s"] == second["rtt_s_p10"] == ""
    assert [row["extrapolated"] for row in (first, second, third)] == ["false", "false", "true"]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "Sites, spring survey\n\n" + CLEAN.replace("\nBC", "\n,,,,,,\n\nBC"),
        CLEAN.replace(HEADER, "Module,Operator,ECL,RSRP (dBm),TX power [dBm],Payload bytes,RAI"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\nBC", f"\n{HEADER}\nBC"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_output(predicted, saved):
    assert predicted(saved)[0].stdout == predicted(CLEAN)[0].stdout


def test_other_spellings_give_the_same_figures(predicted):
    rows = predicted(
        f"{HEADER}\nBC95-G,24202,,-110,,512,release\n"
        "bc95gjb-02-std,24202.0,255,\N{MINUS SIGN}110,N/A,512.0,0x200\n"
    )[1]
    assert rows[0]["energy_j"] == rows[1]["energy_j"]


def test_a_blank_payload_and_rai_mean_the_typical_send(predicted):
    rows = predicted(f"{HEADER}\nBC95-G,24202,,,,,\nBC95-G,24202,,,,20,none\n")[1]
    assert rows[0]["energy_j"] == rows[1]["energy_j"]


def test_extra_columns_are_kept_as_text(predicted):
    (row,) = predicted(f'site,energy_j,{HEADER}\n"=SUM(1,2)",-0.5,,,,,,20,\n')[1]
    assert (row["site"], row["input_energy_j"]) == ("'=SUM(1,2)", "-0.5")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            CLEAN.replace("-110", "-1100"),
            "line 3, column rsrp_dbm: -1100 is outside -156 to -20. If",
        ),
        (
            CLEAN.replace("512", "1.358"),
            "line 3, column payload_bytes: '1.358' may hold a thousands",
        ),
        (CLEAN.replace("512", "0"), "line 3, column payload_bytes"),
        (CLEAN.replace("-66.5", "-66,5"), "line 2: 8 cells under a header of 7"),
        (CLEAN.replace("-66.5", "inf"), "'inf' is not a number"),
        (CLEAN.replace("24202", "Telia"), "column operator: 'Telia' is no PLMN"),
        (CLEAN.replace(",none", ",yes"), "column rai: 'yes' is no RAI"),
        (CLEAN.replace("rsrp_dbm", "rsrp"), "the header lacks rsrp_dbm"),
        (CLEAN.replace("rsrp_dbm", "ECL"), "2 columns are named ecl"),
        (CLEAN.replace(",none", ',"none'), "Close the quote"),
        ("", "found no header"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("x" * 70_000, "over 65,536 characters"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_bad_input_is_named_and_prints_no_rows(predicted, content, message):
    result, _ = predicted(content)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "links.csv" in result.stderr
    assert message in result.stderr


def test_a_long_file_from_standard_input():
    result = run("celltune", "predict", "-", input=CLEAN + "BC95-G,24202,0,-70,0,64,\n" * 20_000)
    lines = result.stdout.splitlines()
    assert len(lines) == 20_004
    assert lines[4] == lines[-1]
