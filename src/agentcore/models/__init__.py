"""Turns one `AskModel` into one untrusted `Reply` or `Outage`. Nothing here decides anything."""
