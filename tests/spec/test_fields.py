import dataclasses
import enum
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import pydantic
import pytest

from agentcore.errors import InputError
from agentcore.spec.durations import format_duration, format_time, parse_duration_ms, parse_time_ms
from agentcore.spec.fields import clean_input
from agentcore.spec.limits import MAX_DEPTH, MAX_VALUE_BYTES
from agentcore.spec.values import Invalid, clean_json
from tests.spec.build import build

CARD = "4111 1111 1111 1111"
ORDER = "{type: object, fields: {items: {type: list, of: {type: object, fields: {price: number}}}}}"


def field(keys):
    return build(top=f"context: {{it: {keys}}}").context["it"]


class Colour(enum.StrEnum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: tuple


class Price(pydantic.BaseModel):
    amount: Decimal


@pytest.mark.parametrize(
    ("keys", "given", "stored"),
    [
        ("{type: enum, values: [scale_out]}", " Scale-Out ", "scale_out"),
        ("{type: enum, values: [red]}", Colour.RED, "red"),
        ("int", 3.0, 3),
        ("int", Decimal("9007199254740993"), 9007199254740993),
        ("number", 2, 2.0),
        ("boolean", False, False),
        ("{type: string, maxLength: 2, overflow: truncate}", "héllo", "hé"),
        ("{type: string, pattern: 'b+'}", "abc", "abc"),
        ("timestamp", "2027-01-04", "2027-01-04T00:00:00Z"),
        ("timestamp", "2027-01-04 09:41:00.25+01:00", "2027-01-04T08:41:00.250Z"),
        ("timestamp", date(2027, 1, 4), "2027-01-04T00:00:00Z"),
        ("timestamp", datetime(2027, 1, 4, 1, tzinfo=timezone(timedelta(hours=2))), "2027-01-03T23:00:00Z"),
        ("list", (Point((1,)), Price(amount="1.5"), None), [{"x": [1]}, {"amount": 1.5}, None]),
        ("{type: map, of: number}", {Colour.RED: 1}, {"red": 1.0}),
        (
            "{type: object, fields: {a: {type: int, default: 1}, b: {type: int, required: false}}}",
            {"b": None},
            {"a": 1},
        ),
        ("{type: string, redact: true, maxLength: 12, overflow: truncate}", f"card {CARD}", "card [REDACT"),
        ("{type: object, redact: true, fields: {a: list}}", {"a": [{"b": CARD}]}, {"a": [{"b": "[REDACTED_CARD]"}]}),
        ("{type: object, redact: true, fields: {phone: string}}", {"phone": "555 1234"}, {"phone": "[REDACTED_PHONE]"}),
        ("{type: map, of: int, redact: [email]}", {"ann@shop.com": 1}, {"[REDACTED_EMAIL]": 1}),
    ],
)
def test_a_value_is_stored_in_one_plain_form(keys, given, stored):
    clean = field(keys).clean
    assert repr(clean(given)) == repr(stored)
    assert repr(clean(stored)) == repr(stored)


@pytest.mark.parametrize(
    ("keys", "given", "message"),
    [
        ("{type: enum, values: [a, b]}", "ab", "expected one of a, b, got 'ab'"),
        ("{type: enum, values: [a]}", ["a"], "expected one of a, got a list"),
        ("int", True, "expected a whole number, got true"),
        ("int", "3", "expected a whole number, got '3'"),
        ("int", 1e30, "expected a whole number, got 1e+30"),
        ("{type: number, max: 1}", 1.5, "expected at most 1, got 1.5"),
        ("boolean", 1, "expected true or false, got 1"),
        ("string", None, "expected text, got null"),
        ("int", "x" * 1000, f"expected a whole number, got '{'x' * 60}'..."),
        ("{type: string, pattern: '^a$'}", "a\n", "expected text that matches ^a$, got 'a\\n'"),
        ("{type: string, minLength: 2}", "a", "expected at least 2 characters, got 1"),
        ("{type: list, maxItems: 1}", [1, 2], "expected at most 1 item, got 2"),
        ("timestamp", "01/02/2027", "expected a time such as 2027-01-04T08:41:00Z, got '01/02/2027'"),
        (ORDER, {"items": [{"price": 1}, {"price": "x"}]}, "items[1].price: expected a number, got 'x'"),
        (ORDER, {"items": [{}]}, "items[0].price: is missing"),
        (ORDER, {"item": []}, "has the unknown key 'item'. Did you mean 'items'?"),
    ],
)
def test_a_bad_value_is_refused_with_its_path(keys, given, message):
    with pytest.raises(Invalid) as caught:
        field(keys).clean(given)
    assert str(caught.value) == message


@pytest.mark.parametrize(
    ("keys", "given"),
    [
        ("{type: list, redact: true}", CARD),
        ("{type: list, of: {type: string, redact: true}}", CARD),
        ("{type: list, of: int, redact: true}", [CARD]),
        ("{type: list, of: int, redact: true}", [4111111111111111]),
        ("{type: json, redact: true}", {CARD: float("nan")}),
        ("{type: object, redact: true, fields: {a: int}}", {CARD: 1}),
    ],
)
def test_a_refusal_never_quotes_what_the_field_hides(keys, given):
    with pytest.raises(Invalid) as caught:
        field(keys).clean(given)
    assert "4111" not in str(caught.value)


@pytest.mark.parametrize(
    "bad", ["a\0", "\ud800", float("inf"), Decimal("NaN"), 2**63, {1: 2}, {"\0": 1}, b"x", {1}], ids=ascii
)
def test_what_json_cannot_hold_is_refused_at_any_depth(bad):
    for value in (bad, {"a": [bad]}):
        with pytest.raises(Invalid):
            clean_json(value)


def test_depth_and_size_are_limited():
    deep = wide = []
    for _ in range(MAX_DEPTH - 1):
        deep, wide = [deep], [wide, wide]
    assert clean_json(deep) == deep
    for value, message in (([deep], "deeper"), (wide, "larger"), ("é" * (MAX_VALUE_BYTES // 2 + 1), "larger")):
        with pytest.raises(Invalid, match=message):
            clean_json(value)


def test_input_drops_undeclared_keys_fills_defaults_and_names_every_fault():
    top = "input: {orderId: string, n: {type: int, default: 1}, note: {type: string, required: false}}"
    fields = build(top=top).input
    assert clean_input(fields, {"orderId": "a", "note": None, "other": object()}) == {"orderId": "a", "n": 1}
    assert (clean_input(None, None), clean_input(None, (1,))) == ({}, [1])
    with pytest.raises(InputError) as caught:
        clean_input(fields, {"order_id": "a", "n": "x"})
    assert str(caught.value) == (
        "input.orderId is missing (is 'order_id' meant to be it?); input.n: expected a whole number, got 'x'"
    )


@pytest.mark.parametrize(("text", "ms"), [("250ms", 250), ("1h30m", 5_400_000), ("2d", 172_800_000), ("0s", 0)])
def test_durations_read_and_print(text, ms):
    assert (parse_duration_ms(text), format_duration(ms)) == (ms, text)


@pytest.mark.parametrize("text", ["", "30", "-1s", "1M", "1w", "99999999d"])
def test_an_unclear_or_endless_duration_is_refused(text):
    with pytest.raises(InputError):
        parse_duration_ms(text)


@pytest.mark.parametrize("ms", [0, -1, 1_798_913_053_578])
def test_times_survive_printing(ms):
    assert parse_time_ms(format_time(ms)) == ms
