"""The long-running process that tunes modems and reports on them."""
