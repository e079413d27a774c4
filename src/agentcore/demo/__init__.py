"""Workflows that ship with the package, with tools that act on simulated services."""

from pathlib import Path

INCIDENT_FILE = Path(__file__).with_name("incident") / "incident.yaml"
REFUND_FILE = Path(__file__).with_name("refund") / "refund.yaml"
