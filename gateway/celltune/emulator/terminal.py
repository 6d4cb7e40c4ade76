"""An emulated modem behind a pty, served by a thread of its own."""

import os
import select
import threading
import tty
from contextlib import suppress
from typing import Self

from celltune.clock import Clock
from celltune.emulator.modem import EmulatedModem

_TICK_S = 0.05
_LONGEST_COMMAND = 4096


class Terminal:
    """Open `path` as a serial port, for as long as the context lasts."""

    def __init__(self, modem: EmulatedModem, clock: Clock) -> None:
        self.modem = modem
        self._clock = clock
        # We keep the far end open too, so that the pty outlives each of its users.
        self._near, self._far = os.openpty()
        tty.setraw(self._far)
        os.set_blocking(self._near, False)
        self.path = os.ttyname(self._far)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        self._thread.join()
        os.close(self._near)
        os.close(self._far)

    def _serve(self) -> None:
        typed = b""
        while not self._closing.is_set():
            if select.select([self._near], [], [], _TICK_S)[0]:
                typed = (typed + os.read(self._near, _LONGEST_COMMAND))[-2 * _LONGEST_COMMAND :]
            self._print(self.modem.tick(self._clock.monotonic_s()))
            *commands, typed = typed.split(b"\r")
            for command in filter(None, map(bytes.strip, commands)):
                if self.modem.echo:
                    self._write(command + b"\r")
                self._print(self.modem.run(command.decode("latin-1"), self._clock.monotonic_s()))

    def _print(self, lines: list[str]) -> None:
        if lines:
            self._write("".join(f"\r\n{line}\r\n" for line in lines).encode("latin-1"))

    def _write(self, data: bytes) -> None:
        with suppress(BlockingIOError):  # like a UART, it talks on when nobody listens
            os.write(self._near, data)
