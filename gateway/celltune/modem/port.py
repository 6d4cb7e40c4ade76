"""A serial port that runs AT commands, one at a time and each with a deadline."""

import errno
import logging
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import serial

from celltune.clock import Clock
from celltune.errors import ModemError
from celltune.modem.framing import LineSplitter, Reply

log = logging.getLogger(__name__)

_PORT_ERRORS: tuple[type[Exception], ...] = (OSError, ValueError)
if sys.platform != "win32":
    import termios

    _PORT_ERRORS += (termios.error,)  # raised on an unplugged port, and no OSError

COMMAND_TIMEOUT_S = 5.0
_GREETINGS = 4
_GREETING_TIMEOUT_S = 1.0
_READ_TIMEOUT_S = 0.05

_ADVICE = {
    errno.ENOENT: "there is no such port. Plug the modem in, and look in /dev/serial/by-id",
    errno.EACCES: "permission denied. Add this user to the group dialout, and log in again",
    errno.EBUSY: (
        "another program holds it, most often ModemManager. Stop that, "
        "or give the modem a udev rule that sets ID_MM_DEVICE_IGNORE=1"
    ),
    errno.EAGAIN: "another program has locked it, perhaps a running agent. Stop that one first",
}


class StoppedError(Exception):
    """The program is shutting down, and the wait was cut short."""


class AtPort:
    """After any ModemError the port is closed, so a late answer can reach no other command."""

    def __init__(self, url: str, baud: int, clock: Clock, stop: threading.Event) -> None:
        self.url = url
        self._clock = clock
        self._stop = stop
        self._splitter = LineSplitter()
        self._lines: deque[str] = deque()
        try:
            self._serial = serial.serial_for_url(url, baud, timeout=_READ_TIMEOUT_S, exclusive=True)
        except _PORT_ERRORS as error:
            problem = _ADVICE.get(getattr(error, "errno", None) or 0)
            problem = problem or f"{error}. Give a serial device, or a socket:// or rfc2217:// URL"
            raise ModemError(f"cannot open {url}: {problem}") from error
        with self._closing_on_error():
            if not url.startswith("rfc2217://"):  # which refuses to have one
                self._serial.write_timeout = COMMAND_TIMEOUT_S
            self._greet(baud)

    def close(self) -> None:
        with suppress(*_PORT_ERRORS):
            self._serial.close()

    def command(self, line: str) -> Reply:
        """Run one command. Whether the modem accepted it is for the caller to check."""
        with self._closing_on_error():
            self._send(line)
            reply = self._await(line, self._clock.monotonic_s() + COMMAND_TIMEOUT_S)
            if reply.rebooted:
                raise ModemError(f"{self.url}: the modem rebooted during {line}. Check its supply")
            if reply.result is None:
                raise ModemError(f"{self.url}: no answer to {line}. Check the cable and supply")
            return reply

    def pause(self, duration_s: float) -> None:
        if self._clock.wait(self._stop, duration_s):
            raise StoppedError

    def _greet(self, baud: int) -> None:
        """Get in step with the modem, whatever it still had to say to an earlier user of the port.

        A bare OK could answer anything, so we ask for something that names itself. Modems answer
        in order: by the time it comes, older answers have passed.
        """
        marker = "AT+CEREG?"
        for attempt in range(_GREETINGS):
            self._send(marker)
            deadline_s = self._clock.monotonic_s() + _GREETING_TIMEOUT_S
            while (reply := self._await(marker, deadline_s)).result:
                if any(line.startswith("+CEREG:") for line in reply.lines):
                    # Our own earlier attempts may yet be answered.
                    deadline_s = self._clock.monotonic_s() + attempt * _GREETING_TIMEOUT_S
                    while self._await(marker, deadline_s).result:
                        pass
                    return
                if not reply.ok and attempt == _GREETINGS - 1:
                    raise ModemError(
                        f"{self.url}: {marker} gets {reply.result}. Check that the SIM is in"
                    )
        raise ModemError(
            f"{self.url}: no modem answers at {baud} baud. Check its power, the wiring and the rate"
        )

    def _send(self, line: str) -> None:
        if self._stop.is_set():
            raise StoppedError
        self._read(self._serial.in_waiting)
        self._lines.clear()  # what came unasked is no part of the next reply
        log.debug("%s > %s", self.url, line)
        self._serial.write(line.encode("ascii") + b"\r")

    def _await(self, command: str, deadline_s: float) -> Reply:
        reply = Reply(command)
        while reply.result is None and self._clock.monotonic_s() < deadline_s:
            if self._lines:
                reply.take(self._lines.popleft())
            elif self._stop.is_set():
                raise StoppedError
            else:
                self._read(self._serial.in_waiting or 1)
        return reply

    def _read(self, count: int) -> None:
        for line in self._splitter.feed(self._serial.read(count)):
            log.debug("%s < %r", self.url, line)
            self._lines.append(line)

    @contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        """Close at once, or a replugged modem comes back under another name."""
        try:
            yield
        except _PORT_ERRORS as error:
            self.close()
            raise ModemError(f"{self.url} went away ({error}). Check the cable") from error
        except BaseException:
            self.close()
            raise
