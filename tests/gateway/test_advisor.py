import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import celltune
from celltune import Link, Profile, Settings, UnmetNeedError
from celltune.advice.plans import Plans
from celltune.advice.situation import Situation
from celltune.radio.modules import find_module
from celltune.radio.settings import DEFAULT_SETTINGS
from celltune.radio.timers import ACTIVE_TIMER, EDRX_CYCLES_S, TAU

GOOD = Link("SARA-N211", "24201", 0, -66, -11)

links = st.builds(
    Link,
    st.sampled_from([None, "SARA-N211", "BC95-G", "BG96", "Acme 1"]),
    st.sampled_from([None, "24201", "24202", "26201"]),
    st.none() | st.integers(0, 2),
    st.none() | st.floats(-140, -45),
    st.none() | st.floats(-30, 23),
    st.sampled_from(["NB-IoT", "LTE-M"]),
)
durations_s = st.sampled_from([5, 30, 60, 100, 600, 3600, 4000, 21_600, 86_400, 30 * 86_400])
profiles = st.builds(
    Profile,
    message_bytes=st.sampled_from([1, 20, 100, 300, 512]),
    interval_s=durations_s,
    max_delay_s=st.just(0) | durations_s,
    reply=st.booleans(),
    listen_after_s=st.just(0) | durations_s,
    reachable_within_s=st.none() | durations_s,
    downlink_path=st.sampled_from(["nat", "private_apn", "sms"]),
    objective=st.sampled_from(["energy", "delay", "throughput", "combined"]),
)


@settings(max_examples=1000)
@given(links, profiles, st.sampled_from(["exact", "exact", "dqn", "ga"]))
def test_advice_never_breaks_the_profile(link, profile, advisor):
    """The rules are spelt out again here, so that a slip in the advisor's own cannot hide."""
    advice = celltune.advise(link, profile, advisor=advisor)
    chosen, count = advice.settings, advice.settings.messages_per_datagram
    assert count * profile.message_bytes <= find_module(link.module).max_datagram_bytes
    assert (count - 1) * profile.interval_s <= profile.max_delay_s
    if profile.reply or chosen.poll_interval_s:
        assert chosen.rai != "release"
    else:
        assert chosen.rai != "release_after_reply"

    has_psm, gap_s = chosen.active_timer_s is not None, count * profile.interval_s
    listens = not has_psm or chosen.active_timer_s >= max(16, 2 * (chosen.edrx_s or 0))
    if profile.listen_after_s:
        assert listens
        assert not has_psm or chosen.active_timer_s >= profile.listen_after_s
        assert (chosen.edrx_s or 0) <= profile.listen_after_s / 2
    if within_s := profile.reachable_within_s:
        assert (chosen.edrx_s or 0) <= within_s
        silent_s = min(gap_s, chosen.poll_interval_s or math.inf)
        if profile.downlink_path == "nat":  # keep-alives fill the time spent listening
            silent_s = min(silent_s, max(gap_s - profile.listen_after_s, 0) + profile.nat_timeout_s)
        if not (chosen.poll_interval_s and silent_s <= within_s):
            assert listens
            assert not has_psm or min(chosen.tau_s, silent_s) <= within_s
            if profile.downlink_path == "nat" and not profile.listen_after_s:
                assert silent_s <= profile.nat_timeout_s
    assert not has_psm or chosen.tau_s > chosen.active_timer_s
    assert len(advice.at_commands) == 2

    outlook = advice.predicted
    assert not outlook.unmet_needs
    assert 0 < outlook.battery_years_low <= outlook.battery_years <= outlook.battery_years_high
    assert sum(outlook.energy_j_per_day_by_state.values()) == pytest.approx(
        outlook.energy_j_per_day
    )
    saved_j = advice.baseline.energy_j_per_day - outlook.energy_j_per_day
    assert sum(advice.savings_j_per_day.values()) == pytest.approx(saved_j, abs=1e-6)


@pytest.mark.parametrize(
    "needs",
    [
        {},
        {"max_delay_s": 7200, "reply": True},
        {"listen_after_s": 45},
        {"listen_after_s": 600, "downlink_path": "sms"},
        {"reachable_within_s": 900},
        {"reachable_within_s": 25},
        {"reachable_within_s": 120, "downlink_path": "private_apn"},
        {"reachable_within_s": 14_400, "downlink_path": "private_apn", "interval_s": 86_400},
        {"objective": "combined", "max_delay_s": 120, "interval_s": 60, "delay_weight": 0.05},
    ],
)
def test_no_legal_setting_beats_the_advice(predictor, needs):
    """Against the whole grid of timer codes, with none of the search's short cuts."""
    profile = Profile(**needs)
    situation = Situation(predictor, GOOD, profile, DEFAULT_SETTINGS)
    advised = Plans.of([celltune.advise(GOOD, profile).settings])
    is_nat = profile.downlink_path == "nat"
    axes = (
        [*ACTIVE_TIMER.values_s, np.inf],
        TAU.values_s[1:],
        [0, *EDRX_CYCLES_S["NB-IoT"]],
        range(3),
        range(1, situation.most_messages + 1),
        [np.inf, 60, profile.reachable_within_s]
        if is_nat and profile.reachable_within_s
        else [np.inf],
    )
    plans = Plans(*np.meshgrid(*map(np.array, axes), indexing="ij", sparse=True))
    plans = plans._replace(tau_s=np.where(np.isinf(plans.active_s), np.nan, plans.tau_s))
    outcomes = situation.outcomes(plans)
    legal = (plans.rai != 2) | np.isfinite(plans.poll_s) | profile.reply
    for is_met in outcomes.met.values():
        legal = legal & is_met
    best = np.where(legal, situation.cost(outcomes), np.inf).min()
    assert situation.cost(situation.outcomes(advised))[0] == pytest.approx(best, abs=1e-9)


def test_an_hourly_report_sleeps_at_once_with_a_tau_just_above_the_hour():
    advice = celltune.advise(GOOD, Profile())
    assert advice.settings == Settings(0, 4200, None, "release", 1)
    assert advice.at_commands == ('AT+CPSMS=1,,,"00000111","00000000"', "AT+CEDRXS=0,5")
    assert advice.predicted.energy_j_per_day < advice.baseline.energy_j_per_day / 5
    assert advice.predicted.battery_years_if_psm_refused < advice.predicted.battery_years / 5
    assert advice.predicted.battery_years_if_rai_ignored < advice.predicted.battery_years / 5
    assert not advice.extrapolated


def test_objectives_pull_apart():
    def advised(objective):
        profile = Profile(interval_s=60, max_delay_s=3600, reply=True, objective=objective)
        return celltune.advise(GOOD, profile).predicted

    thrifty, quick, broad, mixed = map(advised, ["energy", "delay", "throughput", "combined"])
    assert thrifty.energy_j_per_day < quick.energy_j_per_day / 5
    assert quick.delay_s < 5 < thrifty.delay_s
    assert broad.throughput_bps > 5 * quick.throughput_bps
    assert quick.delay_s <= mixed.delay_s <= thrifty.delay_s


def test_behind_a_nat_polling_is_advised_and_costed():
    advice = celltune.advise(GOOD, Profile(reachable_within_s=900))
    assert (advice.settings.poll_interval_s, advice.settings.active_timer_s) == (900, 0)
    by_state = advice.predicted.energy_j_per_day_by_state
    assert by_state["polling"] == pytest.approx(3 * by_state["sending"], rel=0.1)


@pytest.mark.parametrize(
    ("current", "kept"),
    [
        (Settings(0, 86_400), True),
        (Settings(0, 3600), False),  # races the send
        (Settings(0, 5000), False),  # has no code
        (Settings(60, 86_400), False),
    ],
)
def test_a_near_tie_keeps_what_the_modem_has(current, kept):
    advised = celltune.advise(GOOD, Profile(), current=current).settings
    assert (advised.timers == current.timers) == kept


def test_only_what_may_change_is_changed():
    current = Settings(30, 1800)
    profile = Profile(max_delay_s=86_400, can_change=("rai",))
    advice = celltune.advise(GOOD, profile, current=current)
    assert advice.settings == Settings(30, 1800, rai="release")
    assert advice.at_commands == ()


@pytest.mark.parametrize(
    ("needs", "current", "need"),
    [
        ({"message_bytes": 513}, None, "message_bytes"),
        ({"reachable_within_s": 1}, None, "reachable_within"),
        ({"reachable_within_s": 0, "downlink_path": "sms"}, None, "reachable_within"),
        ({"reply": True, "can_change": ("timers",)}, Settings(rai="release"), "reply"),
        ({"listen_after_s": 30, "can_change": ("rai",)}, Settings(0, 7200), "listen_after"),
        ({"can_change": ()}, Settings(messages_per_datagram=3), "max_delay"),
    ],
)
def test_an_impossible_profile_names_the_need(needs, current, need):
    with pytest.raises(UnmetNeedError, match=need) as raised:
        celltune.advise(GOOD, Profile(**needs), current=current)
    assert raised.value.need == need


@pytest.mark.parametrize(
    "link",
    [
        Link("BG95", "24201", 0, -66, -11),
        Link("SARA-N211", "26201", 0, -66, -11),
        Link("SARA-N211", "24201", 0, -66, -11, "LTE-M"),
        Link(),
    ],
)
def test_outside_the_data_advice_still_comes_with_wider_ranges(link):
    def spread(advice):
        modem_only = advice.predicted
        return modem_only.battery_years_high / modem_only.battery_years_low

    advice = celltune.advise(link, Profile())
    assert advice.extrapolated
    assert spread(advice) > 1.5 * spread(celltune.advise(GOOD, Profile()))


def test_a_modules_figures_come_from_its_table_or_the_user():
    def idle_j(module, **overrides):
        advice = celltune.advise(Link(module, ecl=0), Profile(**overrides), current=Settings())
        awake, asleep = advice.baseline, advice.predicted
        return awake.energy_j_per_day_by_state["listening"], asleep.energy_j_per_day_by_state[
            "sleep"
        ]

    def expected_j(paging_mj, idle_ua, sleep_ua):
        listening_w = paging_mj / 1000 / 2.56 + idle_ua * 3.6e-6
        return pytest.approx((listening_w * 86_400, sleep_ua * 3.6e-6 * 86_400), rel=0.01)

    assert idle_j("BG95-M3") == expected_j(4.0, 670, 3.9)
    assert idle_j("BG95-M3", paging_mj=1, idle_ua=0, sleep_ua=20) == expected_j(1, 0, 20)


def test_the_server_is_asked_to_answer_only_if_that_may_change(predictor):
    for can_change, is_legal in ((("rai",), False), (("rai", "reply"), True)):
        situation = Situation(predictor, GOOD, Profile(can_change=can_change), DEFAULT_SETTINGS)
        plans = Plans.of([Settings(0, 4200, rai="release_after_reply")])
        assert situation.legal(plans, situation.outcomes(plans))["rai"][0] == is_legal
