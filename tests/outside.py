"""Third-party documents and data, which lie beside the checkout and are no part of it."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def shared(relative):
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs the third-party file ../shared/{relative}")
    return path
