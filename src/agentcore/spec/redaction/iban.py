"""Finds IBANs by their country's registered layout, so that one with a wrong digit is found too."""

import re
from collections.abc import Iterator
from functools import cache

from agentcore.spec.redaction.context import read_context

_OPENING = re.compile(r"(?:(?<![A-Za-z0-9])|(?<=IBAN))([A-Za-z]{2})( ?)[0-9]{2}(?=(?:[ .\n-]{0,3}[A-Za-z0-9]){11})")
_OF_ANY_LENGTH = re.compile(r"(?:[ -]?[A-Za-z]{4})?(?:[ -]?[A-Za-z]{0,4}[0-9]){8,32}")
_IN_FOURS = re.compile(r"\w{4} \w{4}(?: [0-9]{3,5}){2}")
_CHARACTERS = {"n": "[0-9]", "a": "[A-Za-z]", "c": "[A-Za-z0-9]"}


def find_ibans(text: str, label: str) -> Iterator[tuple[int, int, str]]:
    done = 0
    for opening in _OPENING.finditer(text):
        if opening.start() >= done and (end := _end_of_iban(text, opening, label)):
            yield opening.start(), end, "iban"
            done = end


def _end_of_iban(text: str, opening: re.Match[str], label: str) -> int | None:
    layout = _account_layout(opening[1].upper())
    if not layout:
        return None
    from stdnum.iso7064 import mod_97_10

    account = layout.match(text, opening.end())
    if account and mod_97_10.is_valid(re.sub(r"\W", "", account[0] + opening[0]).upper()):
        return account.end()
    context = read_context(text, opening.start(), opening.end(), label)
    is_named = "iban" in context.cues or bool(_IN_FOURS.match(text, opening.start()))
    # Many country codes are also words ("at 10", "is 20"), and free-form layouts would take the prose after them.
    if not is_named and opening[2]:
        return None
    numeric = _OF_ANY_LENGTH.match(text, opening.end())
    if account and numeric and not text[account.end() : account.end() + 1].isalnum():
        return account.end() if is_named or not context.is_reference else None
    return numeric.end() if numeric and is_named else None


@cache
def _account_layout(country: str) -> re.Pattern[str] | None:
    from stdnum import numdb

    registered = numdb.get("iban").info(country)[0][1].get("bban", "")
    parts = [
        rf"(?:[ .\n-]{{0,3}}{_CHARACTERS[kind]}){{{count}}}" for count, kind in re.findall(r"(\d+)!(.)", registered)
    ]
    return re.compile("".join(parts)) if parts else None
