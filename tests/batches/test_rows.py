import csv
import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcore.batches import Row, count_rows, documents, file_digest, normalise_header, read_rows, row_run_id
from agentcore.errors import InputError
from agentcore.spec.fields import Field, clean_input
from agentcore.spec.redaction import KINDS
from tests.outside import shared

TEXT = Field(type="string")
FIELDS = {"customer_name": TEXT, "amount": Field(type="number")}
CLEAN = [{"customer_name": "Zoë, Ltd", "amount": 1234.5}, {"customer_name": "Al\nDay", "amount": 2.0}]
TABLE = 'customer_name,amount\n"Zoë, Ltd",1234.5\n"Al\nDay",2\n'
SEMICOLONS = 'customer_name;amount\nZoë, Ltd;1.234,5\n"Al\nDay";2\n'
LINES = "".join(json.dumps(row) + "\n" for row in CLEAN)


@pytest.fixture
def save(tmp_path):
    def save(content, name="my rows.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def outcomes(path, fields=FIELDS, **options):
    return [row.problem or row.input for row in read_rows(path, fields, **options)]


def cell(save, kind, text, **options):
    [outcome] = outcomes(save(f"n\tvalue\n1\t{text}\n"), {"value": Field(type=kind)}, **options)
    return outcome if isinstance(outcome, str) else outcome.get("value")


SAVED = {
    "clean.csv": TABLE,
    "bom-crlf.csv": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "old-mac.csv": TABLE.replace("\n", "\r"),
    "semicolons.csv": SEMICOLONS,
    "sep.csv": "sep=;\n" + SEMICOLONS,
    "tabs.tsv": SEMICOLONS.replace(";", "\t"),
    "headers.csv": TABLE.replace("customer_name,amount", " Customer Name , AMOUNT"),
    "title.csv": "Export for March\n\n" + TABLE,
    "padded-title.csv": "Amount;\n" + SEMICOLONS,
    "empty-rows.csv": "\n" + TABLE.replace(".5\n", ".5\n\n,\n") + ",\n",
    "empty-columns.csv": 'customer_name,amount,,\n"Zoë, Ltd",1234.5,,\n"Al\nDay",2,,\n',
    "joined.csv": TABLE.replace(".5\n", ".5\ncustomer_name,amount\n"),
    "fenced.csv": f"```csv\n{TABLE}```\n",
    "array.json": json.dumps(CLEAN),
    "indented.JSON": "\ufeff" + json.dumps(CLEAN, indent=2),
    "wrapped.json": json.dumps({"count": 2, "tags": ["a"], "rows": CLEAN, "errors": []}),
    "lines.jsonl": "\n" + LINES,
    "lines.json": LINES,
    "array.jsonl": json.dumps(CLEAN, indent=2),
    "keys.ndjson": LINES.replace("customer_name", "customerName").replace("1234.5", '"1,234.50"'),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(save, name):
    path = save(SAVED[name], name)
    assert outcomes(path) == CLEAN
    assert count_rows(path) == count_rows(path, FIELDS) == 2


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("int", "1,234,567", 1234567),
        ("int", "1\xa0234", 1234),
        ("int", "12.0", 12),
        ("int", "9007199254740993", 9007199254740993),
        ("number", "12,5", 12.5),
        ("number", "0,125", 0.125),
        ("number", "1'234.50", 1234.5),
        ("number", "1,23,456.5", 123456.5),
        ("number", "(7.5)", -7.5),
        ("number", "7.5-", -7.5),
        ("number", "1.5E+3", 1500),
        ("number", "n/a", None),
        ("boolean", "Yes", True),
        ("boolean", "0", False),
        ("string", "007", "007"),
        ("string", "n/a", "n/a"),
        ("string", "", None),
        ("list", '["a", 1]', ["a", 1]),
        ("json", "plain", "plain"),
        ("map", '{"a": 1}', {"a": 1}),
        ("timestamp", "2024/2/1", "2024-02-01T00:00:00Z"),
        ("timestamp", "25.12.2024 8:05", "2024-12-25T08:05:00Z"),
        ("timestamp", "12/25/24 12:05 AM", "2024-12-25T00:05:00Z"),
        ("timestamp", "03/03/2024", "2024-03-03T00:00:00Z"),
        ("timestamp", "February 1st, 2024 at 3:00 pm", "2024-02-01T15:00:00Z"),
        ("timestamp", "1-Feb-24", "2024-02-01T00:00:00Z"),
        ("timestamp", "Thu, 01 Feb 2024 10:00:00 +0100", "2024-02-01T09:00:00Z"),
    ],
)
def test_a_cell_becomes_its_declared_type(save, kind, text, value):
    assert cell(save, kind, text) == value


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("number", "$5"),
        ("number", "1,2,3"),
        ("number", "inf"),
        ("boolean", "maybe"),
        ("timestamp", "31/02/2024"),
        ("timestamp", "2024-02-01 10:00 EST"),
        ("timestamp", "45355"),
        ("list", "a, b"),
        ("json", '{"a": '),
        pytest.param("list", "[" * 100_000, id="deep"),
    ],
)
def test_a_cell_of_another_type_is_reported_with_its_line_and_field(save, kind, text):
    assert cell(save, kind, text).startswith("line 2: value: ")


def test_an_ambiguous_cell_names_the_option_that_settles_it(save):
    assert "--decimal point or --decimal comma" in cell(save, "number", "1.234")
    assert cell(save, "number", "1.234", decimal="comma") == 1234
    assert cell(save, "number", "1.234", decimal="point") == 1.234
    assert "--dates dmy or --dates mdy" in cell(save, "timestamp", "01/02/2024")
    assert cell(save, "timestamp", "01/02/2024", dates="mdy") == "2024-01-02T00:00:00Z"
    assert "does not fit --dates mdy" in cell(save, "timestamp", "25/12/2024", dates="mdy")


def test_later_cells_settle_an_ambiguous_one_unless_they_disagree(save):
    fields = {"day": Field(type="timestamp")}
    assert outcomes(save("day\n01/02/2024\n25/12/2024\n"), fields)[0] == {"day": "2024-02-01T00:00:00Z"}
    assert "--dates" in outcomes(save("day\n01/02/2024\n25/12/2024\n12/25/2024\n"), fields)[0]


def test_a_problem_quotes_nothing_personal(save):
    fields = {"secret": Field(type="int", redact=KINDS), "amount": Field(type="number")}
    [row] = read_rows(save("secret,amount\nAda Lovelace,ada@example.com\n"), fields)
    assert "secret: expected" in row.problem and "amount: expected" in row.problem
    assert "ada" not in repr(row).lower()


@pytest.mark.parametrize(("name", "content"), [("a.csv", "Text,kind\nhi,x\n"), ("a.json", '[{"Text":"hi","kind":1}]')])
def test_a_missing_column_is_one_error_before_any_row_and_can_be_mapped(save, name, content):
    path, fields = save(content, name), {"body": TEXT, "subject": Field(type="string", default="")}
    with pytest.raises(InputError, match=r"no column 'body'.*'Text', 'kind'.*--column body="):
        read_rows(path, fields)
    assert outcomes(path, fields, columns={"body": "text"}) == [{"body": "hi"}]
    with pytest.raises(InputError, match="names no input"):
        read_rows(path, fields, columns={"text": "body"})
    with pytest.raises(InputError, match="no column 'topic'"):
        read_rows(path, fields, columns={"body": "text", "subject": "topic"})


def test_the_fields_tell_the_header_from_a_title_of_the_same_width(save):
    assert outcomes(save("Exported,March\n" + TABLE)) == CLEAN


def test_a_data_cell_that_equals_a_field_name_is_not_the_header(save):
    path = save("kind,state\ncall,WA\nmessage,ID\ncall,OR\n")
    with pytest.raises(InputError, match="no column 'message'"):
        read_rows(path, {"message": TEXT})
    assert len(outcomes(path, None)) == 3


@pytest.mark.parametrize("later", ["three", '"three"', 'a 3"', '""'])
def test_an_unclosed_quote_spoils_only_its_own_row(save, later):
    rows = list(read_rows(save(f'id,body\nT-1,"one\nT-2,two\nT-3,{later}\nT-4,four\n'), {"body": TEXT}))
    assert rows[0].problem.startswith("line 2 has a quote")
    assert [(row.line, row.id, row.problem) for row in rows[1:]] == [(3, "T-2", ""), (4, "T-3", ""), (5, "T-4", "")]


def test_a_file_made_of_stray_quotes_is_refused_instead_of_read_in_quadratic_time(save):
    with pytest.raises(InputError, match="quote"):
        outcomes(save("body,n\n" + 'x","\n' * 2_000), {"body": TEXT})


@pytest.mark.parametrize(
    ("name", "bad", "cause"),
    [
        ("a.csv", b"Acme, Ltd,5", "3 cells"),
        ("a.csv", b"Zo\xeb,5", "UTF-8"),
        ("a.csv", b"Total,5", "totals"),
        ("a.jsonl", b'{"amount": ', "not valid JSON"),
        ("a.jsonl", b"5", "not an object"),
        ("a.jsonl", b'{"amount": 1, "amount": 2}', "two columns"),
    ],
)
def test_the_rows_after_a_bad_one_go_on(save, name, bad, cause):
    good = b'{"customer_name": "Al", "amount": 1}\n' if name == "a.jsonl" else b"Al,1\n"
    first = good if name == "a.jsonl" else b"customer_name,amount\n"
    *_, problem, last = outcomes(save(first + good + bad + b"\n" + good, name))
    assert problem.startswith("line 3") and cause in problem
    assert last == {"customer_name": "Al", "amount": 1}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", TABLE.encode("utf-16"), "UTF-8"),
        ("a.json", LINES.encode("utf-16"), "UTF-8"),
        ("a.csv", "", "no header"),
        ("a.json", "", "is empty"),
        ("a.json", '[{"amount": 1},\n{"amount": }]', "line 2 is not valid JSON"),
        ("a.json", '[{"amount": 1}', "ends before"),
        ("a.json", '{"a": [{"x": 1}], "b": [{"x": 1}]}', "2 arrays"),
        pytest.param("a.json", "[" * 100_000, "nested", id="deep"),
        pytest.param("a.json", '["' + "x" * 9_000_000, "limit", id="endless"),
    ],
)
def test_an_unreadable_file_is_refused_before_any_row(save, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_rows(save(content, name), FIELDS)


def test_a_missing_file_and_a_folder_are_input_errors(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match=path.name):
            read_rows(path, FIELDS)


def test_a_single_column_keeps_its_commas_and_long_cells(save):
    texts = ["Hello, world", "a; b, c", "x" * 500_000]
    path = save("Body\n" + "\n".join(texts))
    assert outcomes(path, {"body": TEXT}) == [{"body": text} for text in texts]


def test_undeclared_input_stays_text_under_its_headers(save):
    path = save("Report\n\nTicket No;Amount;Label\n7;1,5;\n")
    [row] = read_rows(path, None, columns={"id": "ticket no"})
    assert (row.line, row.id, row.input) == (4, "7", {"id": "7", "Amount": "1,5", "Label": ""})
    assert row.cells[normalise_header("ticket_no")] == "7"


def test_run_ids_are_stable_valid_and_distinct(save):
    path = save('[{"a": 1}, {"a": 1}, {"id": "T-9"}, {"id": "a/b"}, {"id": "al@example.com"}, {"id": 7}]', "a.json")
    ids = [row_run_id("triage", file_digest(path), row) for row in read_rows(path, None)]
    assert len(set(ids)) == 6 and (ids[2], ids[5]) == ("T-9", "7")
    assert not set("/@") & set("".join(ids))
    row = Row(2, None, {}, {})
    assert len({row_run_id(name, digest, row) for name in "ab" for digest in "cd"}) == 4
    assert file_digest(save(SAVED["bom-crlf.csv"])) == file_digest(save(TABLE)) != file_digest(path)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.json"])
def test_memory_does_not_grow_with_the_file(save, name):
    row = json.dumps({"body": "x" * 4_000})
    content = {
        "a.csv": "body\n" + ("x" * 4_000 + "\n") * 2_000,
        "a.jsonl": (row + "\n") * 2_000,
        "a.json": '{"rows": [' + ",".join([row] * 2_000) + "]}",
    }
    path = save(content[name], name)
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_rows(path, {"body": TEXT})) == 2_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 5
    finally:
        tracemalloc.stop()


CELL = st.text('ab ,;\t|"\né', min_size=1).filter(lambda text: text == text.strip())


@given(st.lists(st.tuples(CELL, CELL), max_size=6), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, pairs, separator):
    written = io.StringIO()
    csv.writer(written, delimiter=separator).writerows([("one", "two"), *pairs])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(written.getvalue().encode())
    assert outcomes(path, {"one": TEXT, "two": TEXT}) == [{"one": one, "two": two} for one, two in pairs]


@given(st.lists(st.text() | st.floats(allow_nan=False) | st.booleans()), st.integers(2, 9))
def test_a_json_value_may_be_cut_anywhere_by_the_read_buffer(tmp_path_factory, values, chunk_chars):
    rows = [{"value": value} for value in values]
    path = tmp_path_factory.getbasetemp() / "written.json"
    path.write_text(json.dumps({"total": 12345.5e30, "rows": rows}, indent=1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(documents, "_CHUNK_CHARS", chunk_chars)
        assert outcomes(path, None) == rows


@pytest.mark.parametrize(("name", "column", "count"), [("banking77", "text", 1027), ("bitext", "instruction", 902)])
def test_every_row_of_real_ticket_files_is_a_valid_input(name, column, count):
    fields = {"body": TEXT}
    rows = list(read_rows(shared(f"data/tickets/{name}.csv"), fields, columns={"body": column}))
    assert len(rows) == count
    assert all(not row.problem and clean_input(fields, row.input)["body"] for row in rows)
