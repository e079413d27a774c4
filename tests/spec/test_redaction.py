import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore.errors import SetupError
from agentcore.spec import redaction
from agentcore.spec.redaction import KINDS, known_kinds, redact_text, redact_value, register_redactor
from benchmarks import redaction as benchmark
from tests.outside import shared

CARD = "4111 1111 1111 1111"


def redact(text):
    return redact_text(text, KINDS)


@pytest.mark.parametrize(("text", "value"), benchmark.typed_values("personal-tuning"))
def test_personal_data_is_hidden_as_people_type_it(text, value):
    assert benchmark.is_hidden(redact, text, value), redact(text)


@pytest.mark.parametrize("text", benchmark.sentences("ordinary-tuning"))
def test_an_ordinary_sentence_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("Mail 'al@example.com'.", "Mail '[REDACTED_EMAIL]'."),
        ("メールはal@example.comです", "メールは[REDACTED_EMAIL]です"),
        (f"{CARD} 12/27, order 4820193755", "[REDACTED_CARD] 12/27, order 4820193755"),
        (f"{CARD} {CARD}", "[REDACTED_CARD] [REDACTED_CARD]"),
        ("2024-01-15 415-555-2671 $20", "2024-01-15 [REDACTED_PHONE] $20"),
        ("Al (415-555-2671), 123-45-6789", "Al ([REDACTED_PHONE]), [REDACTED_SSN]"),
        ("to be68 5390 0754 7034 from me", "to [REDACTED_IBAN] from me"),
        ("+ 4012_8888_8888_1881 £", "[REDACTED_CARD] £"),
        ("try al@ example.com, my no. is 8123 4567", "try [REDACTED_EMAIL], my no. is [REDACTED_PHONE]"),
        ("\ud800 al@example.com \udfff", "\ud800 [REDACTED_EMAIL] \udfff"),
    ],
)
def test_only_the_personal_part_is_replaced(text, redacted):
    assert redact(text) == redacted


@pytest.mark.parametrize(
    "separator", [" ", "  ", "-", " - ", ".", "\t", "\n", "\xa0", "\u202f", "\u2013", "\u200b", ""]
)
@pytest.mark.parametrize("card", [CARD, "4111 1111 1111 1112"])
def test_a_card_is_hidden_whatever_separates_its_groups(card, separator):
    assert redact(card.replace(" ", separator)) == "[REDACTED_CARD]"


@pytest.mark.parametrize("zero", [0xFF10, 0x660, 0x966])
def test_digits_of_other_scripts_count(zero):
    assert redact(CARD.translate({ord("0") + digit: zero + digit for digit in range(10)})) == "[REDACTED_CARD]"


def test_only_the_asked_kinds_are_hidden():
    assert redact_text(f"call al@example.com, {CARD}", {"email", "phone"}) == f"call [REDACTED_EMAIL], {CARD}"


def test_values_are_hidden_at_any_depth_in_a_fresh_copy():
    value = {"a": [{"b": ["al@example.com", 4111111111111111, 1710499327123, True, None, 1.5]}], "kept": []}
    before = json.dumps(value)
    redacted = redact_value(value, KINDS)
    assert redacted["a"] == [{"b": ["[REDACTED_EMAIL]", "[REDACTED_CARD]", 1710499327123, True, None, 1.5]}]
    assert json.dumps(value) == before and redacted["kept"] is not value["kept"]


def test_a_key_says_what_its_number_is():
    value = {"homePhone": "467 3395", "ssn": 123456789, "order_id": "4155552671", "total": 4155552671}
    assert redact_value(value, KINDS) == value | {"homePhone": "[REDACTED_PHONE]", "ssn": "[REDACTED_SSN]"}
    assert redact_value("467 3395", KINDS, "phone") == "[REDACTED_PHONE]"


def test_keys_that_redact_alike_keep_their_entries():
    redacted = redact_value({"a@example.com": 1, "b@example.com": 2, "[REDACTED_EMAIL]": 3}, KINDS)
    assert redacted == {"[REDACTED_EMAIL]#2": 1, "[REDACTED_EMAIL]#3": 2, "[REDACTED_EMAIL]": 3}


def test_nesting_deeper_than_the_call_stack_is_redacted():
    value = "al@example.com"
    for _ in range(5_000):
        value = [value]
    value = redact_value(value, KINDS)
    while isinstance(value, list):
        [value] = value
    assert value == "[REDACTED_EMAIL]"


PIECES = [CARD, "415-555-2671", "555 1234", "al@example.com", "DE89370400440532013000", "[REDACTED_PHONE]", "12/27"]
PIECES += ["call ", "card ", "order ", "ssn ", "iban ", " office", "x", "+44", "\ud800", *" \n-./@(),\xa0"]
MIXTURES = st.lists(st.sampled_from(PIECES) | st.text("0123456789", min_size=1) | st.text(max_size=3)).map("".join)


@settings(max_examples=400)
@given(MIXTURES, MIXTURES, st.sets(st.sampled_from(sorted(KINDS)), min_size=1))
def test_redacting_twice_changes_nothing_more(key, text, kinds):
    once = redact_value([text, {key: text}], kinds)
    assert redact_value(once, kinds) == once


@settings(max_examples=400)
@given(MIXTURES, MIXTURES)
def test_a_valid_card_is_hidden_whatever_stands_around_it(before, after):
    assert "4012 8888" not in redact(f"{before} 4012 8888 8888 1881 {after}")


@pytest.mark.parametrize("unit", ["a", "a.", "a@", "@a.", "'", "1", "1.", "1 ", "(", "de12 ", "call 555 1234 or "])
def test_long_repetitive_text_is_searched_to_its_end(unit):
    assert redact(unit * (40_000 // len(unit)) + " al@example.com").endswith(" [REDACTED_EMAIL]")


def test_a_long_list_of_numbers_is_hidden_without_touching_its_neighbours():
    assert redact("order 12: " + "415-555-2671, " * 50) == "order 12: " + "[REDACTED_PHONE], " * 50


def test_a_registered_kind_joins_the_built_in_ones(monkeypatch):
    monkeypatch.setattr(redaction, "_registered", {})
    with pytest.raises(SetupError, match="register_redactor"):
        redact_text("Ada", {"name"})
    register_redactor("name", lambda text: text.replace("Ada", "[REDACTED_NAME]"))
    assert redact_value(["Ada", "Ada@example.com"], known_kinds()) == ["[REDACTED_NAME]", "[REDACTED_EMAIL]"]
    assert redact("Ada") == "Ada"
    with pytest.raises(SetupError, match="built in"):
        register_redactor("card", str)


def test_text_without_a_number_loads_no_heavy_library():
    script = (
        "import sys; from agentcore.spec.redaction import *; redact_text('al@example.com owes 5', KINDS);"
        "print([name for name in ('phonenumbers', 'stdnum') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_the_public_sample_is_hidden():
    for kind, pairs in benchmark.labelled_values(shared("data")).items():
        hidden = sum(benchmark.is_hidden(redact, *pair) for pair in pairs)
        assert hidden / len(pairs) >= (0.95 if kind == "phone" else 1), kind


def test_real_support_requests_stay():
    assert [text for text in benchmark.ticket_requests(shared("data")) if redact(text) != text] == []
