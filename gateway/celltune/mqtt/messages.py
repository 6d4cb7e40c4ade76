"""The JSON that the agent publishes. docs/mqtt.md describes each field."""

from typing import Literal

from msgspec import Struct

SCHEMA = 1

FeatureState = Literal["granted", "not_granted", "off", "unknown"]
EventKind = Literal[
    "changed",
    "unchanged",
    "would_change",
    "held_back",
    "restored",
    "not_granted",
    "unmet_need",
    "not_registered",
    "fault",
]


class Message(Struct, kw_only=True):
    schema: int = SCHEMA
    id: str
    time: str
    gateway: str
    modem: str


class Event(Message, kw_only=True):
    kind: EventKind
    reason: str


class State(Message, kw_only=True):
    reachable: bool
    bundle: str
    outbox_dropped: int

    module: str | None = None
    operator: str | None = None
    rat: str | None = None
    registered: bool | None = None
    ecl: int | None = None
    rsrp_dbm: float | None = None
    rsrq_db: float | None = None
    rssi_dbm: float | None = None
    snr_db: float | None = None
    tx_power_dbm: float | None = None

    psm_state: FeatureState = "unknown"
    edrx_state: FeatureState = "unknown"
    requested_active_timer_s: float | None = None
    requested_tau_s: float | None = None
    requested_edrx_s: float | None = None
    granted_active_timer_s: float | None = None
    granted_tau_s: float | None = None
    granted_edrx_s: float | None = None
    granted_ptw_s: float | None = None

    advisor: str | None = None
    advised_active_timer_s: float | None = None
    advised_tau_s: float | None = None
    advised_edrx_s: float | None = None
    advised_rai: str | None = None
    advised_messages_per_datagram: int | None = None
    advised_poll_interval_s: float | None = None

    basis: Literal["predicted"] | None = None
    extrapolated: bool | None = None
    meets_profile: bool | None = None
    energy_j_per_day: float | None = None
    battery_years: float | None = None
    battery_years_low: float | None = None
    battery_years_high: float | None = None
    delay_s: float | None = None
    timers_only_energy_j_per_day: float | None = None
    timers_only_battery_years: float | None = None
    baseline_energy_j_per_day: float | None = None
    baseline_battery_years: float | None = None
