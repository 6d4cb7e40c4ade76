"""An emulated modem's UDP sockets. Every address echoes, and nothing leaves the process."""

import re
from collections import deque
from typing import NamedTuple

from celltune.emulator.dialects import Dialect

_SOCKETS = 7
_HELD_DATAGRAMS = 16
_ROUND_TRIP_S = 0.7
_RELEASE_NOW = 0x200


class _Datagram(NamedTuple):
    due_s: float
    socket: int
    peer: str
    data: str


class Sockets:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._received: dict[int, deque[_Datagram]] = {}
        self._on_the_way: deque[_Datagram] = deque(maxlen=_HELD_DATAGRAMS)

    def run(self, command: str, now_s: float) -> list[str]:
        """Raises ValueError for what the modem would refuse."""
        q = self._dialect.quote
        if re.fullmatch(rf"\+NSOCR={q}DGRAM{q},17,\d+(,[01])?", command):
            return [str(self._open())]
        if match := re.fullmatch(r"\+NSOCL=(\d)", command):
            del self._received[self._known(match[1])]
            return []
        if match := re.fullmatch(r"\+NSORF=(\d),(\d+)", command):
            return self._read(self._known(match[1]), int(match[2]))
        send = rf"\+NSOST(F?)=(\d),({q}[\d.]+{q},\d+),(?:(0X[0-9A-F]+),)?(\d+),{q}([0-9A-F]*){q}"
        match = re.fullmatch(send, command)
        if not match or bool(match[1]) != bool(match[4]):
            raise ValueError(command)
        socket, length, data = self._known(match[2]), int(match[5]), match[6]
        if len(data) != 2 * length or length > self._dialect.largest_datagram:
            raise ValueError(command)
        if not int(match[4] or "0", 16) & _RELEASE_NOW:  # else the link is gone before the echo
            self._on_the_way.append(_Datagram(now_s + _ROUND_TRIP_S, socket, match[3], data))
        return [f"{socket},{length}"]

    def arrivals(self, now_s: float) -> list[tuple[int, int]]:
        """The socket and length of each datagram that has come since the last call."""
        come = []
        while self._on_the_way and self._on_the_way[0].due_s <= now_s:
            datagram = self._on_the_way.popleft()
            if datagram.socket in self._received:
                self._received[datagram.socket].append(datagram)
                come.append((datagram.socket, len(datagram.data) // 2))
        return come

    def _open(self) -> int:
        first = self._dialect.first_socket
        socket = min(set(range(first, first + _SOCKETS)) - set(self._received))
        self._received[socket] = deque(maxlen=_HELD_DATAGRAMS)
        return socket

    def _known(self, digit: str) -> int:
        if int(digit) not in self._received:
            raise ValueError(digit)
        return int(digit)

    def _read(self, socket: int, most_bytes: int) -> list[str]:
        waiting, q = self._received[socket], self._dialect.quote
        if not waiting:
            return []
        datagram = waiting.popleft()
        part, rest = datagram.data[: 2 * most_bytes], datagram.data[2 * most_bytes :]
        if rest:
            waiting.appendleft(datagram._replace(data=rest))
        return [f"{socket},{datagram.peer},{len(part) // 2},{q}{part}{q},{len(rest) // 2}"]
