"""Scenarios: their format, a pure simulator, and the fuzzer."""
