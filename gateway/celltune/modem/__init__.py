"""Talking to modems: AT framing, the serial port and each family's dialect."""
