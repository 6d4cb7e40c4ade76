"""Bytes from a modem to lines, and lines to the reply to one command. No I/O."""

import re
from dataclasses import dataclass, field

# The longest real line, a full datagram in hex, has under 3,000.
MAX_LINE_BYTES = 4096
MAX_REPLY_LINES = 256

_ERROR = re.compile(r"ERROR|\+CM[ES] ERROR:.*")
_BOOT_BANNER = re.compile("REBOOTING|REBOOT_CAUSE")


class LineSplitter:
    def __init__(self) -> None:
        self._partial = b""

    def feed(self, data: bytes) -> list[str]:
        """The lines that `data` completes. Blank and overlong ones are dropped."""
        *lines, partial = re.split(b"[\r\n]", self._partial + data)
        # One byte over the limit is enough to remember that this line is too long.
        self._partial = partial[: MAX_LINE_BYTES + 1]
        texts = (line.decode("ascii", "replace") for line in lines if len(line) <= MAX_LINE_BYTES)
        return [text for text in (text.strip("\0 \t") for text in texts) if text]


@dataclass
class Reply:
    """Collects lines until the final result. Unsolicited ones stay in, for parsers to pass over."""

    command: str
    lines: list[str] = field(default_factory=list)
    result: str | None = None
    rebooted: bool = False
    """If so, the result is the end of a boot banner and says nothing about the command."""

    def take(self, line: str) -> None:
        if line == "OK" or _ERROR.fullmatch(line):
            self.result = line
        elif _BOOT_BANNER.search(line):
            self.rebooted = True
        elif line.upper() != self.command.upper():
            self.lines.append(line)
            del self.lines[:-MAX_REPLY_LINES]

    @property
    def ok(self) -> bool:
        return self.result == "OK"
