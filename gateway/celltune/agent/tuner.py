"""The owner of one modem's port, from pass to pass."""

import threading

from celltune.advice.advisor import choose_advisor
from celltune.advice.predictor import Predictor
from celltune.agent.config import ModemConfig
from celltune.agent.findings import Findings, Note, standing_notes
from celltune.agent.records import Records
from celltune.agent.visit import Visit
from celltune.clock import Clock
from celltune.errors import CelltuneError, ModemError
from celltune.modem.driver import Modem, RefusedError
from celltune.modem.port import AtPort, StoppedError


class Tuner:
    """With no `records` it remembers nothing, and so never writes."""

    def __init__(
        self,
        config: ModemConfig,
        predictor: Predictor,
        records: Records | None,
        clock: Clock,
        stop: threading.Event,
        *,
        dry_run: bool = False,
        limit_rate: bool = True,
    ) -> None:
        choose_advisor(predictor, config.advisor)  # a stale one is refused at the start
        self.config = config
        self._predictor = predictor
        self._records = records
        self._clock = clock
        self._stop = stop
        self._dry_run = dry_run or records is None
        self._limit_rate = limit_rate
        self._port: AtPort | None = None

    def run_pass(self) -> Findings:
        findings = Findings()
        try:
            self._visit(findings)
        except StoppedError:
            findings.was_cut_short = True
            return findings
        except CelltuneError as error:
            findings.notes.append(Note("fault", str(error)))
            if isinstance(error, ModemError) and not isinstance(error, RefusedError):
                findings.seen = findings.forecast = None
                self.close()
        if findings.seen:
            findings.notes += standing_notes(findings.seen, findings.forecast)
        return findings

    def close(self) -> None:
        if self._port:
            self._port.close()
            self._port = None

    def _visit(self, findings: Findings) -> None:
        config, clock = self.config, self._clock
        self._port = self._port or AtPort(config.port, config.baud, clock, self._stop)
        # Identified at every pass, since a module can be swapped behind a UART unnoticed.
        visit = Visit(Modem(self._port), config, self._predictor, self._records, clock, findings)
        if config.profile:
            visit.tune(config.profile, dry_run=self._dry_run, limit_rate=self._limit_rate)
