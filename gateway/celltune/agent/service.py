"""The running agent: a thread for each modem, and one loop that owns the outbox and the broker."""

import logging
import queue
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime

from celltune.advice.predictor import Predictor
from celltune.agent.config import Config
from celltune.agent.findings import Findings, Note
from celltune.agent.records import Records
from celltune.agent.telemetry import Telemetry
from celltune.agent.tuner import Tuner
from celltune.clock import Clock
from celltune.errors import CelltuneError
from celltune.mqtt.publisher import Notice, Publisher
from celltune.store.queue import DurableQueue

log = logging.getLogger(__name__)

OUTBOX = "outbox.sqlite"
_RETRY_S = 30.0
# How long the broker may stay silent at the end of a single pass, and on a stop.
_PATIENCE_S = 10.0
_LAST_CALL_S = 2.0
_ROUTINE = ("changed", "unchanged", "would_change")


@dataclass(frozen=True)
class _Report:
    modem: str
    findings: Findings
    time: datetime


class _Finished:
    """A modem's thread has ended."""


class _Stop:
    """Someone wants us gone."""


class Agent:
    def __init__(
        self, config: Config, clock: Clock, *, once: bool = False, dry_run: bool = False
    ) -> None:
        self._config = config
        self._clock = clock
        self._once = once
        self._stop = threading.Event()
        self._inbox: queue.SimpleQueue[_Report | _Finished | _Stop | Notice] = queue.SimpleQueue()
        predictor = Predictor.load(config.bundle)
        self._telemetry = Telemetry(config.gateway_id, predictor.bundle.id)
        records = Records(config.state_dir)
        self._tuners = [
            Tuner(modem, predictor, records, clock, self._stop, dry_run=dry_run)
            for modem in config.modems
        ]
        self._working = len(self._tuners)
        self._latest: dict[str, Findings] = {}

    def stop(self) -> None:
        """Safe in a signal handler, and from any thread."""
        self._inbox.put(_Stop())

    def run(self) -> None:
        """Until stopped. A single pass that leaves work undone raises CelltuneError."""
        config = self._config
        with ExitStack() as stack:
            self._outbox = DurableQueue(config.state_dir / OUTBOX, config.outbox_messages)
            stack.callback(self._outbox.close)
            self._publisher = Publisher(
                config.broker, config.gateway_id, self._outbox, self._inbox.put
            )
            stack.callback(self._publisher.close)
            stack.callback(self._stop.set)
            for tuner in self._tuners:
                threading.Thread(target=self._tend, args=(tuner,), daemon=True).start()
            while self._working and not self._stop.is_set():
                self._step(None)
            self._finish()
            if self._once and not self._stop.is_set():
                self._raise_for_work_undone()

    def _finish(self) -> None:
        publisher, clock = self._publisher, self._clock
        while not self._stop.is_set() and not publisher.is_drained and not publisher.problem:
            if not self._step(_PATIENCE_S):
                return
        deadline_s = clock.monotonic_s() + _LAST_CALL_S
        while self._working or (publisher.connected and not publisher.is_drained):
            if (left_s := deadline_s - clock.monotonic_s()) <= 0 or not self._step(left_s):
                return

    def _step(self, timeout_s: float | None) -> bool:
        """Handle everything that has come in. False if nothing came in time."""
        items = []
        with suppress(queue.Empty):
            items.append(self._inbox.get(timeout=timeout_s))
            while True:
                items.append(self._inbox.get_nowait())
        notices = []
        for item in items:
            if isinstance(item, _Report):
                self._store(item)
            elif isinstance(item, _Finished):
                self._working -= 1
            elif isinstance(item, _Stop):
                self._stop.set()
            else:
                notices.append(item)
        had_problem = self._publisher.problem
        self._publisher.handle(notices)
        if self._publisher.problem and not had_problem and not self._once:
            log.warning("%s. Messages wait in the outbox", self._publisher.problem)
        return bool(items)

    def _store(self, report: _Report) -> None:
        """State goes out at every pass, and an event only when it is news."""
        modem, findings = report.modem, report.findings
        told = self._latest[modem].notes if modem in self._latest else []
        news = [note for note in findings.notes if note not in told or note.kind == "changed"]
        for kind, reason in news:
            if not (self._once and kind == "fault"):  # which becomes the command's error
                log.log(
                    logging.INFO if kind in _ROUTINE else logging.WARNING, "%s: %s", modem, reason
                )
        entries = self._telemetry.events(modem, news, report.time)
        if not findings.was_cut_short:
            entries.append(
                self._telemetry.state(modem, findings, report.time, self._outbox.dropped)
            )
        self._outbox.put(entries)
        self._latest[modem] = findings

    def _raise_for_work_undone(self) -> None:
        path = self._config.path
        problems = [
            f"{path}: modem {modem}: {findings.fault}"
            for modem, findings in self._latest.items()
            if findings.fault
        ]
        if waiting := len(self._outbox):
            problem = self._publisher.problem or f"the broker at {self._config.broker} is silent"
            problems.append(
                f"{path}: mqtt.url: {problem}. Check the address, the credentials and that it "
                f"runs. {waiting} messages wait in {self._outbox.path} for the next run"
            )
        if problems:
            raise CelltuneError("\n".join(problems))

    def _tend(self, tuner: Tuner) -> None:
        name, interval_s = tuner.config.name, self._config.check_interval_s
        try:
            while True:
                try:
                    findings = tuner.run_pass()
                except Exception as error:  # a bug of ours must not end this modem's reports
                    log.exception("%s: internal error", name)
                    findings = Findings([Note("fault", f"internal error: {error!r}")])
                    tuner.close()
                self._inbox.put(_Report(name, findings, self._clock.now()))
                is_ready = findings.seen and findings.seen.registered
                wait_s = interval_s if is_ready else min(interval_s, _RETRY_S)
                if self._once or self._clock.wait(self._stop, wait_s):
                    return
        finally:
            tuner.close()
            self._inbox.put(_Finished())
