"""Tells cards, social security numbers and phones from the other numbers in a run of digit groups.

A number that proves itself (a card's checksum and issuer, a phone's country code) is hidden wherever it stands.
One that only has the usual shape is hidden unless it is called a reference. Any other needs a word that names it.
"""

import re
from collections.abc import Iterator

from agentcore.spec.redaction.context import Context, read_context

NUMBER_OPENING = r"(?:\+ ?)?(?:\(\+?(?=[0-9 ]{1,6}\)))?"  # "+", "(020)" or "(+44)", but no bracket around the whole
_GROUP = re.compile(NUMBER_OPENING + "([0-9]+)")
_MAX_DIGITS = 23  # the longest card, with its expiry date typed straight after

_ISSUED_CARD = re.compile(
    r"4\d{15}(?:\d{3})?|(?:5[0-8]|2[2-7]|35|6\d)\d{14}|(?:35|6[025])\d{17}|3[47]\d{13}|3[0689]\d{12}"
)
_CARD_LAYOUT = re.compile(r"\d{12,19}|\d{4}(?:\D{1,3}\d{3,8}){1,3}(?:\D{1,3}\d{1,4})?|\d{8}\D\d{8}")
_FOUR_GROUPS = re.compile(r"[2-6]\d{3}(?:[ -]\d{3,5}){3}")
_YEARS = re.compile(r"(?:(?:19|20)\d\d\D*)+")
_SSN = re.compile(r"\d{3} ?([ .-]) ?\d\d ?\1 ?\d{4}")
_NORTH_AMERICAN_PHONE = re.compile(r"(?:(?:00)?1[ .-]?)?(?:\(\d{3}\)[ .-]?|[2-9]\d\d ?[ ./-] ?)\d{3} ?[ .-]? ?\d{4}")
_NATIONAL_PHONE = re.compile(r"\(?0[1-9]\d{0,3}\)?(?:[ ./-]{0,3}\d{2,8}){1,4}|\(\d{2,4}\) ?\d{3,5}[ -]?\d{4}")
_ZIP_CODE = re.compile(r"\d{5}-\d{4}")


def find_numbers(run: str, context: Context) -> Iterator[tuple[int, int, str]]:
    """The personal numbers in a run such as `4111 1111 1111 1111 1227 123`, which may hold several."""
    groups = list(_GROUP.finditer(run))
    first, is_opening = 0, True
    while first < len(groups):
        start = groups[first].start()
        is_joined = start > 0 and run[start - 1] in ".-" and run[start - 2] != " " and not is_opening
        found = (
            None if is_joined else _best_reading(run, start, groups[first : first + _MAX_DIGITS], context, is_opening)
        )
        if found:
            yield start, groups[first + found[0] - 1].end(), found[1]
        first += found[0] if found else 1
        is_opening = bool(found)


def kind_of_integer(number: int, label: str) -> str:
    """Most integers in JSON are ids and amounts, so shape alone counts for nothing here."""
    digits = str(number)
    if _is_valid_card(digits):
        return "card"
    context = read_context("", 0, 0, label)
    return "" if context.is_reference else _kind_by_cue(digits, context.cues)


def _best_reading(
    run: str, start: int, groups: list[re.Match[str]], context: Context, is_opening: bool
) -> tuple[int, str] | None:
    """How many groups from `start` make one personal number, and its kind. Stronger evidence wins, then length."""
    readings: list[tuple[int, str, str, str]] = []
    digits = ""
    for count, group in enumerate(groups, 1):
        digits += group[1]
        if len(digits) > _MAX_DIGITS:
            break
        if len(digits) >= 7:
            readings.insert(0, (count, run[start : group.end()], digits, run[group.end() : group.end() + 1]))
    if not is_opening:  # in "order 88213 415-555-2671", only the first number is the order
        context = Context(context.cues, is_reference=False)
    for count, written, digits, _ in readings:
        if "+" in written and _is_international_phone(digits, must_be_assigned=True):
            return count, "phone"
        if _is_valid_card(digits) and (is_opening or _CARD_LAYOUT.fullmatch(written.lstrip("+ "))):
            return count, "card"
    for count, written, digits, following in readings:
        if following in ("", " ", "/") and (
            kind := _kind_by_shape(written, digits, context, is_opening, not following)
        ):
            return count, kind
    if is_opening and not context.is_reference:
        for count, _, digits, following in readings:
            if following in ("", " ", "/") and (kind := _kind_by_cue(digits, context.cues)):
                return count, kind
    return None


def _kind_by_shape(written: str, digits: str, context: Context, is_opening: bool, is_closing: bool) -> str:
    if "+" in written:
        return "phone" if _is_international_phone(digits, must_be_assigned=False) else ""
    is_mistyped_card = is_opening and _ISSUED_CARD.fullmatch(digits) and _CARD_LAYOUT.fullmatch(written)
    if context.is_reference:
        return "card" if is_mistyped_card and written != digits and (is_closing or "card" in context.cues) else ""
    if is_mistyped_card and not _YEARS.fullmatch(written):
        return "card"
    if _SSN.fullmatch(written):
        return "ssn"
    if _NORTH_AMERICAN_PHONE.fullmatch(written):
        return "phone"
    if not (is_opening and is_closing) or _YEARS.fullmatch(written):
        return ""
    if len(digits) >= 12 and _CARD_LAYOUT.fullmatch(written) and digits[0] in "23456" and _passes_luhn(digits):
        return "card"
    if _FOUR_GROUPS.fullmatch(written) and 15 <= len(digits) <= 17:
        return "card"
    if len(digits) == 9 and "ssn" in context.cues:
        return "ssn"
    return "phone" if _is_local_phone(written, digits) else ""


def _kind_by_cue(digits: str, cues: frozenset[str]) -> str:
    if "card" in cues and len(digits) >= 12:
        return "card"
    if "ssn" in cues and len(digits) == 9:
        return "ssn"
    return "phone" if "phone" in cues and len(digits) <= 15 else ""


def _is_valid_card(digits: str) -> bool:
    return bool(_ISSUED_CARD.fullmatch(digits)) and _passes_luhn(digits)


def _passes_luhn(digits: str) -> bool:
    from stdnum import luhn

    return bool(luhn.is_valid(digits))


def _is_local_phone(written: str, digits: str) -> bool:
    if digits.startswith("00"):
        return _is_international_phone(digits[2:], must_be_assigned=written == digits)
    if written == digits and len(digits) == 10 and digits[0] > "1":
        return _is_international_phone("1" + digits, must_be_assigned=True)
    lengths = (10, 11) if written == digits else (9, 10, 11, 12)
    return len(digits) in lengths and bool(_NATIONAL_PHONE.fullmatch(written)) and not _ZIP_CODE.fullmatch(written)


def _is_international_phone(digits: str, *, must_be_assigned: bool) -> bool:
    import phonenumbers

    try:
        number = phonenumbers.parse("+" + digits)
    except phonenumbers.NumberParseException:
        return False
    if must_be_assigned:
        return phonenumbers.is_valid_number(number)
    return len(digits) >= 9 and phonenumbers.is_possible_number(number)
