"""Turns one `CallTool` into one untrusted `Result` or `Failure`, and decides nothing."""
