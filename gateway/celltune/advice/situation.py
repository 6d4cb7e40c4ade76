"""One link and one profile, against which any plan can be costed and checked."""

from typing import NamedTuple

import numpy as np

from celltune.advice import budget, needs
from celltune.advice.features import CONNECTED, ENERGY, MEAN, RELEASE, RTT, THROUGHPUT, Floats, Mask
from celltune.advice.plans import Plans, Rhythm
from celltune.advice.predictor import Predictor
from celltune.errors import FieldError
from celltune.radio.link import Link
from celltune.radio.modules import find_module
from celltune.radio.profile import MAX_PAYLOAD_BYTES, Profile
from celltune.radio.settings import RAIS, Settings

POLL_BYTES = 12


class Outcomes(NamedTuple):
    day: budget.Day
    energy_j_per_day: Floats
    delay_s: Floats
    throughput_bps: Floats
    downlink_wait_s: Floats
    met: dict[str, Mask]


class Situation:
    def __init__(
        self,
        predictor: Predictor,
        link: Link,
        profile: Profile,
        current: Settings,
        paging_window_s: float | None = None,
    ) -> None:
        self.predictor = predictor
        self.link = link
        self.profile = profile
        self.current = current
        self.module = find_module(link.module)
        if current.messages_per_datagram * profile.message_bytes > MAX_PAYLOAD_BYTES:
            raise FieldError("messages_per_datagram", "makes a datagram larger than UDP allows")
        fits = self.module.max_datagram_bytes // profile.message_bytes
        self.most_messages = max(1, min(fits, 1 + int(profile.max_delay_s // profile.interval_s)))

        ecl = link.likely_ecl
        # Without PSM the TAU that the modem has is the network's own.
        network_tau_s = current.tau_s if current.active_timer_s is None else None
        self.charges = budget.Charges(
            paging_j=predictor.manifest.paging.energy_j[ecl],
            tau_j=budget.TAU_J[ecl],
            attach_j=budget.ATTACH_J[ecl],
            sleep_w=self.module.sleep_ua * 1e-6 * profile.supply_v,
            idle_w=self.module.idle_ua * 1e-6 * profile.supply_v,
            network_tau_s=network_tau_s or budget.NETWORK_TAU_S,
            paging_window_s=paging_window_s or budget.PAGING_WINDOW_S,
        )

        # One run of the model covers every plan. Place n is a batch of n, and place 0 a poll.
        batches = np.arange(1.0 + max(self.most_messages, current.messages_per_datagram))
        payloads_bytes = batches * profile.message_bytes
        payloads_bytes[0] = POLL_BYTES
        features = predictor.features(link, payloads_bytes)
        self.features = features.reshape(len(batches), len(RAIS), -1)
        means = predictor.run(features)[..., MEAN].T.reshape(-1, len(batches), len(RAIS))
        self._energy_j, self._connected_s = means[ENERGY], means[CONNECTED]
        self._throughput_bps = means[THROUGHPUT]
        self._answer_s = np.where(np.isnan(means[RTT]), means[CONNECTED], means[RTT])
        # RAI acts after the uplink has left, so its time is the same with any. Both a connection
        # that ends with it and a round trip are upper bounds.
        self._uplink_s = np.minimum(means[CONNECTED, :, RELEASE], self._answer_s.min(axis=1))

    def outcomes(self, plans: Plans, rhythm: Rhythm | None = None) -> Outcomes:
        profile, sends = self.profile, (plans.batch, plans.rai)
        rhythm = rhythm or Rhythm.of(profile, plans.batch, plans.poll_s)
        each = budget.Connections(
            self._energy_j[sends], self._energy_j[0, plans.rai], self._connected_s[sends]
        )
        day = budget.spend_day(profile, plans, rhythm, each, self.charges)
        wait_s = needs.downlink_wait_s(
            profile, plans, rhythm, self.charges.tau_s(plans), self._answer_s[0, plans.rai]
        )
        in_flight_s = self._answer_s[sends] if profile.reply else self._uplink_s[plans.batch]
        return Outcomes(
            day=day,
            energy_j_per_day=day.total_j,
            delay_s=(plans.batch - 1) * (profile.interval_s / 2) + in_flight_s,
            throughput_bps=self._throughput_bps[sends],
            downlink_wait_s=wait_s,
            met=needs.needs_met(profile, self.module, plans, wait_s),
        )

    def cost(self, outcomes: Outcomes) -> Floats:
        """The objective; lower is better. On logarithms, weights trade per cent for per cent."""
        energy, delay, throughput = self.profile.weights
        cost: Floats = (
            delay * np.log(outcomes.delay_s)
            - throughput * np.log(outcomes.throughput_bps)
            + energy * np.log(outcomes.energy_j_per_day)
        )
        return cost / (energy + delay + throughput)
