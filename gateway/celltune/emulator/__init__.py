"""Modems and their network on a pty.

Nothing here is shared with the driver or the predictor, on purpose: timers are coded and commands
parsed a second time, so that a mistake on either side shows up as a disagreement.
"""
