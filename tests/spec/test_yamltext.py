import subprocess
import sys

import pytest

from agentcore.spec.diagnostics import WorkflowError
from agentcore.spec.limits import MAX_FILE_BYTES
from agentcore.spec.yamltext import parse_yaml, read_text


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("[no, on, 2027-01-02, 1:30, 1_000, '1', !!str 2]", ["no", "on", "2027-01-02", "1:30", "1_000", "1", "2"]),
        ("[010, 0x1f, 0o17, -3, 1e3, .5, TRUE, ~, '']", [10, 31, 15, -3, 1000.0, 0.5, True, None, ""]),
        ("{1: a, true: b, null: c}", {"1": "a", "true": "b", "null": "c"}),
        (
            "a: &x {p: 1, q: 2}\nb: {q: 3, <<: [*x, {p: 9, r: 4}]}",
            {"a": {"p": 1, "q": 2}, "b": {"p": 1, "q": 3, "r": 4}},
        ),
        ("\ufeff---\r\na: |\r\n  b\r\n---\r\n", {"a": "b\n"}),
        ("", None),
    ],
)
def test_values_follow_yaml_1_2(source, value):
    assert parse_yaml(source, "f").value == value


def test_an_alias_is_a_copy():
    first, second = parse_yaml("[&x [1], *x]", "f").value
    assert first == second and first is not second


def test_places_lead_to_values_and_keys():
    parsed = parse_yaml("a:\n  - x\n  - {b: 1.50}\n", "f")
    assert (str(parsed.place("a", 1, "b")), str(parsed.key_place("a", 1, "b"))) == ("f:3:9", "f:3:6")
    assert parsed.place("a", 1, "absent") == parsed.place("a", 1)
    assert parsed.text("a", 1, "b") == "1.50"


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
DEEP_BY_ALIAS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 100))
REFUSED = {
    "also on line 1": "a: 1\na: 2",
    "aliases expanded": BOMB,
    "8,000,000 characters": f"- &a {'x' * 100_000}\n" + "- *a\n" * 100,
    "10,000 aliases": "- &a x\n" + "- *a\n" * 10_001,
    "nested deeper": "[" * 1_000_000,
    "limit of 64 levels": DEEP_BY_ALIAS,
    "No finished anchor": "&a [*a]",
    "larger than the limit": "#" * (MAX_FILE_BYTES + 1),
    "more than one YAML document": "a: 1\n---\nb: 2",
    "is not supported": "a: !!python/name:os.getcwd",
    "reads this ! as a tag": "guard: ! context.approved",
    "A key must be text": "description: {{ context.a }}",
    "spaces, not tabs": "a:\n\tb: 1",
    "no-break space": "a:\xa01\nb: 2",
    "f:2:4: YAML does not allow": "a: 1\nb: \x00",
    "f:1:4: YAML does not allow": "a: \ud800",
    "not finite": "[.nan, 1e999]",
    "over 64 bits": "9" * 5000,
    "<< takes a mapping": "<<: 1",
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_or_oversized_yaml_is_refused(message):
    with pytest.raises(WorkflowError, match=message):
        parse_yaml(REFUSED[message], "f")


@pytest.mark.parametrize(
    ("data", "message"),
    [("a: 1".encode("utf-16"), "Save it as UTF-8"), (b"#" * (MAX_FILE_BYTES + 1), "larger")],
    ids=["utf-16", "large"],
)
def test_an_unreadable_file_says_why(tmp_path, data, message):
    (tmp_path / "a.yaml").write_bytes(data)
    with pytest.raises(WorkflowError, match=message):
        read_text(tmp_path / "a.yaml")


UNDER_A_MEMORY_CAP = """
import resource, sys
from agentcore.spec.loader import WorkflowError, load

pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 300_000_000,) * 2)
for path in sys.argv[1:]:
    try:
        load(path)
    except WorkflowError as error:
        print("limit" in error.diagnostics[0].message)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_oversized_files_are_refused_under_a_memory_cap(tmp_path):
    sources = [BOMB, "[" * 1_000_000, "- " * 500_000, "[" + "a," * 900_000 + "]", REFUSED["8,000,000 characters"]]
    paths = [tmp_path / f"{index}.yaml" for index in range(len(sources) + 1)]
    for path, source in zip(paths, sources, strict=False):
        path.write_text(source)
    with paths[-1].open("wb") as sparse:
        sparse.truncate(10**9)
    result = subprocess.run([sys.executable, "-c", UNDER_A_MEMORY_CAP, *paths], capture_output=True, text=True)
    assert (result.stdout.split(), result.stderr) == (["True"] * len(paths), "")
