"""Finds the places of personal data in a text.

The search runs on a copy of the same length, in which odd spaces, dashes and digits are plain and each find is
blanked. Every pattern is bounded, or starts only where its run of characters starts, which keeps time linear.
"""

import re
from collections.abc import Iterable, Iterator

from agentcore.spec.redaction.context import Context, read_context
from agentcore.spec.redaction.iban import find_ibans
from agentcore.spec.redaction.numbers import NUMBER_OPENING, find_numbers

Span = tuple[int, int, str]

_BLANK = "\0"
_PLAIN = {
    **dict.fromkeys([0x09, 0xA0, *range(0x2000, 0x2010), 0x202F, 0x205F, 0x2060, 0x3000, 0xFEFF], " "),
    **dict.fromkeys([0xAD, 0xB7, *range(0x2010, 0x2016), 0x2212], "-"),
    **{full_width: chr(full_width - 0xFEE0) for full_width in range(0xFF01, 0xFF5F)},
    **{zero + digit: str(digit) for zero in (0x660, 0x6F0, 0x966, 0x9E6, 0xE50) for digit in range(10)},
}
# Scripts written without spaces are left out of addresses, or a match would take the whole sentence with it.
_LETTER = r"0-9A-Za-z\u00c0-\u1fff"
_LOCAL = rf"[{_LETTER}_.%+'\u2019-]"
_EMAIL = re.compile(
    rf"(?<!{_LOCAL})['\u2019.]*+((?:(?!%40){_LOCAL})++(?:@(?![1-4]x\.)| ?@ |%40| ?[\[(]at[\])] ?)"
    rf"(?:[{_LETTER}-]{{1,63}}+(?:\.| ?[\[(]dot[\])] ?)){{1,8}}(?![0-9])[{_LETTER}]{{2,24}})"
)
_EMAIL_SIGN = re.compile(r"@|%40|[\[(]at[\])]")
_SEVEN_DIGITS = re.compile(r"[0-9](?:[ ().,/_\r\n-]{0,3}[0-9]){6}")
_RUN = re.compile(
    NUMBER_OPENING + r"[0-9]++(?:[ ()./-]{1,3}[0-9]++|(?<=(?<![0-9])[0-9]{4})(?:\r?\n|, ?|_)[0-9]{4}(?![0-9]))*+"
)
_EXTENSION = re.compile(r" ?(?:x|ext\.? ?)[0-9]{1,6}\b", re.IGNORECASE)
_CODE_PREFIX = re.compile(r"(?:[A-Za-z][_/]?|[A-Z]-|[0-9]_)\Z")
_CODE_SUFFIX = re.compile(r"[_-]?[A-Za-z]")
_ORDINARY = re.compile(
    r"""
      (?<![0-9A-Za-z]) [0-9a-fA-F]{8} (?:-[0-9a-fA-F]{4}){3} - [0-9a-fA-F]{12}                    # UUID
    | (?<![0-9]) (?P<card_like> [0-9]{4} (?:[ ._,-]{1,3}[0-9]{4,6}){2,8} ) (?![0-9])                  # stays, whole
    | [$€£¥₹] \ ? [0-9]{1,9} (?!\ ?[0-9]{4}|[0-9]) (?:[,.\ ][0-9]{3}(?![0-9])){0,4}               # $1 200 000
    | (?<![0-9+]) (?<![0-9][./-]) (?=[0-9]) (?:
          (?:19|20)[0-9]{2} [./-] [01]?[0-9] [./-] [0-3]?[0-9]                                    # dates
        | [0-3]?[0-9] [./-] [0-3]?[0-9] [./-] (?:19|20)[0-9]{2}
        | (?:[0-3]?[0-9]/){1,2} (?:20)?[0-9]{2}
        | (?:19|20)[0-9]{2} \ ?-\ ? (?:19|20)[0-9]{2}
        | [0-2]?[0-9] (?::[0-5][0-9]){1,2} (?:\.[0-9]{1,9})?                                      # time of day
        | [01][0-9][03]0 - [012][0-9][03]0 | [0-9]{1,2} (?=\ ?[ap]m\b|st\b|[nr]d\b|th\b)          # 0900-1700, 9am, 3rd
        | (?:(?:25[0-5]|2[0-4][0-9]|1?[0-9]{1,2})\.){3} [0-9]{1,3}                                # IP address
        | [0-9]{1,3} \. [0-9] (?:\.[0-9]{1,6}){1,2}                                               # version
        | [1-9][0-9]? \. [0-9]{1,2} \. [0-9]{3,8}
        | [0-9]{1,9} \. [0-9]{1,2} | [0-9]{1,2} \. [0-9]{3,20}                                    # decimal
        | [1-9][0-9]{0,2} (?:[,.\ ]?[0-9]{3}){0,3} \ ? (?:[€£%]|(?i:                              # with a unit
            usd|eur|gbp|chf|cad|aud|inr|idr|jpy|krw|vnd|euros?|dollars|pounds|yen|bytes|points|rows)\b)
      ) (?![0-9]|[./][0-9]|-[0-9]{2}-)
    """,
    re.VERBOSE,
)


def find_personal_data(text: str, label: str) -> list[Span]:
    """Every find as (start, end, kind), in order and without overlaps."""
    text = text.replace("\t", " ") if text.isascii() else text.translate(_PLAIN)
    spans = [(*match.span(1), "email") for match in _EMAIL.finditer(text)] if _EMAIL_SIGN.search(text) else []
    text = _blanked(text, spans)
    ibans = list(find_ibans(text, label))
    spans += ibans
    if _SEVEN_DIGITS.search(text):
        spans += _numbers(_blanked(text, ibans), label)
    return sorted(spans)


def _numbers(text: str, label: str) -> Iterator[Span]:
    text = _ORDINARY.sub(lambda match: match["card_like"] or _BLANK * len(match[0]), text)
    done = 0
    for run in _RUN.finditer(text):
        offset = max(run.start(), done)
        if run.end() - offset < 7:
            continue
        for start, end, kind in find_numbers(text[offset : run.end()], _context_of_run(text, offset, run.end(), label)):
            extension = _EXTENSION.match(text, offset + end) if kind == "phone" else None
            done = extension.end() if extension else offset + end
            yield offset + start, done, kind


def _context_of_run(text: str, start: int, end: int, label: str) -> Context:
    """Digits that touch letters are part of a code such as `ORD-5551234567`, unless the letters name a kind."""
    context = read_context(text, start, end, label)
    is_code = _CODE_PREFIX.search(text, max(start - 2, 0), start) and text[start] not in "(+"
    is_code = is_code or (_CODE_SUFFIX.match(text, end) and text[start:end].isdigit())
    if is_code and not read_context(text[max(start - 6, 0) : end + 8], min(start, 6), end - max(start - 6, 0), "").cues:
        return Context(context.cues, is_reference=True)
    return context


def _blanked(text: str, spans: Iterable[Span]) -> str:
    pieces: list[str] = []
    done = 0
    for start, end, _ in spans:
        pieces += text[done:start], _BLANK * (end - start)
        done = end
    return "".join(pieces) + text[done:]
