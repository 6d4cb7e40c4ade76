from dataclasses import replace

import numpy as np
import pytest

from celltune import Profile, Settings
from celltune.advice.budget import Charges, Connections, battery_years, spend_day
from celltune.advice.plans import Plans, Rhythm

FREE = Charges(paging_j=0, tau_j=0, attach_j=0, sleep_w=0, idle_w=0)


def day(settings, charges=FREE, send_j=0.0, poll_j=0.0, connected_s=0.0, **profile):
    profile = Profile(**{"retry_share": 0, **profile})
    plans = Plans.of([settings])
    each = Connections(*np.array([[send_j], [poll_j], [connected_s]]))
    spent = spend_day(profile, plans, Rhythm.of(profile, plans.batch, plans.poll_s), each, charges)
    return {state: float(energy_j[0]) for state, energy_j in spent.energy_j.items()}


def test_quectels_worked_example():
    """A report and a TAU a day, and one attach, in coverage class 1: 432.6 mAh a year."""
    j_per_uah = 3.6 * 3600e-6
    charges = replace(FREE, tau_j=485 * j_per_uah, attach_j=770 * j_per_uah, sleep_w=3.3e-6 * 3.6)
    spent = day(
        Settings(active_timer_s=0, tau_s=13 * 3600),
        charges,
        send_j=619 * j_per_uah,
        interval_s=86_400,
        reattach_interval_s=365 * 86_400,
    )
    assert 365 * sum(spent.values()) / j_per_uah / 1000 == pytest.approx(432.6, abs=0.05)


@pytest.mark.parametrize(("tau_s", "taus"), [(4200, 0), (3600, 0), (3000, 24), (1000, 72)])
def test_a_send_restarts_the_tau_timer(tau_s, taus):
    assert day(Settings(0, tau_s), replace(FREE, tau_j=1), connected_s=3)["tau"] == taus


def test_the_active_timer_follows_sends_and_taus_alike():
    spent = day(Settings(20, 1000), replace(FREE, paging_j=1))
    assert spent["listening"] == pytest.approx(24 * 4 * 20 / 2.56)


def test_edrx_pays_for_one_window_a_cycle():
    spent = day(Settings(None, None, 81.92), replace(FREE, paging_j=1))
    assert spent["listening"] == pytest.approx(86_400 / 81.92 * 2)


def test_every_second_is_spent_in_one_state():
    charges = replace(FREE, sleep_w=1, idle_w=1)
    for settings in (Settings(), Settings(60, 600), Settings(7200, 600), Settings(0, 7200)):
        spent = day(settings, charges, send_j=25, connected_s=25)
        assert sum(spent.values()) == pytest.approx(86_400)


def test_overlapping_connections_cost_no_more_than_staying_connected():
    assert day(Settings(0, 600), send_j=24, connected_s=24, interval_s=5)["sending"] == 86_400


def test_batching_and_retries_scale_the_connections():
    spent = day(Settings(0, 36_000, messages_per_datagram=4), send_j=1, retry_share=0.5)
    assert spent["sending"] == 6 * 1.5


def test_sends_count_as_polls():
    assert day(Settings(0, 1200, poll_interval_s=900), poll_j=1)["polling"] == 24 * 3


@pytest.mark.parametrize(("path", "keepalives"), [("nat", 4), ("private_apn", 0)])
def test_listening_past_the_nat_timeout_takes_keepalives(path, keepalives):
    spent = day(Settings(300, 4200), poll_j=1, listen_after_s=300, downlink_path=path)
    assert spent["polling"] == 24 * keepalives


def test_battery_life_counts_what_the_modem_does_not_draw():
    modem_j, asleep, awake = np.array(1.0), np.array(0.0), np.array(1.0)
    ideal = Profile(usable_share=1, self_discharge_per_year=0, host_ua=0)
    assert battery_years(ideal, modem_j, asleep) == pytest.approx(18_000 / 365.25)
    sim_j = 25e-6 * 3.6 * 86_400
    assert battery_years(ideal, modem_j, awake) == pytest.approx(18_000 / 365.25 / (1 + sim_j))
    assert battery_years(Profile(), modem_j, asleep) == pytest.approx(11.13, abs=0.01)
