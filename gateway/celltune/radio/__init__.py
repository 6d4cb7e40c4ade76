"""The vocabulary of an NB-IoT link: timers, readings, needs and settings. No I/O."""
