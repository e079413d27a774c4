"""A shop's reviews, and a digest that is published as a file in the current folder."""

from collections import Counter
from pathlib import Path

REVIEWS = {
    "kettle": ["Boils in no time.", "Handsome, but the cord is short.", "My third one. I would buy a fourth."],
    "heater": ["Warms the room quickly.", "The plug melted and scorched the carpet."],
}


def fetch_reviews(product: str) -> list[str]:
    return REVIEWS.get(product, [])


def publish(product: str, verdicts: list[str], summary: str) -> str:
    counts = ", ".join(f"{verdict}: {count}" for verdict, count in Counter(verdicts).most_common())
    path = Path(f"{product}-digest.txt")
    path.write_text(f"{summary}\n{counts}\n", encoding="utf-8")
    return path.name
