"""The deciding part: no I/O, no clock and no randomness. Start reading at `reducer`."""
