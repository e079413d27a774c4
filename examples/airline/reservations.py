"""A small reservation system. Cancellations go to `airline.db` in the current folder: delete it to start afresh."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

from agentcore import ToolCall, ToolError

CUSTOMERS = {"C-1": ("okafor", ["NEW123", "OLD456", "BIZ789", "GONE12"]), "C-2": ("lind", ["SAFE34"])}
BOOKINGS = {  # trip, cabin, insured, hours since it was booked, the status of each leg
    "NEW123": ("Boston to Denver", "basic_economy", False, 3, ["available"]),
    "OLD456": ("Denver to Austin", "economy", False, 200, ["available"]),
    "BIZ789": ("Austin to Seattle and back", "business", False, 900, ["available", "available"]),
    "GONE12": ("Miami to Boston and back", "business", True, 700, ["landed", "available"]),
    "SAFE34": ("Chicago to Phoenix", "economy", True, 400, ["delayed"]),
}


def find_customer(customer: str, surname: str) -> dict:
    known_surname, bookings = CUSTOMERS.get(customer.strip().upper(), (None, []))
    identified = surname.strip().casefold() == known_surname
    return {"identified": identified, "bookings": bookings if identified else []}


def get_booking(reference: str) -> dict:
    trip, cabin, insured, age_hours, legs = BOOKINGS[reference]
    with closing(_connect()) as database:
        active = _cancellation_key(database, reference) is None
    booked_at = datetime.now(UTC) - timedelta(hours=age_hours)
    return {"trip": trip, "cabin": cabin, "insured": insured, "bookedAt": booked_at, "legs": legs, "active": active}


def cancel_booking(reference: str, call: ToolCall) -> str:
    with closing(_connect()) as database, database:
        database.execute("INSERT OR IGNORE INTO cancellations VALUES (?, ?)", (reference, call.key))
        if _cancellation_key(database, reference) != call.key:
            raise ToolError(f"{reference} was cancelled in another conversation.")
    return f"CX-{reference}"


def _cancellation_key(database: sqlite3.Connection, reference: str) -> str | None:
    row = database.execute("SELECT key FROM cancellations WHERE reference = ?", (reference,)).fetchone()
    return row and row[0]


def _connect() -> sqlite3.Connection:
    database = sqlite3.connect("airline.db")
    database.execute("CREATE TABLE IF NOT EXISTS cancellations (reference TEXT PRIMARY KEY, key TEXT)")
    return database
