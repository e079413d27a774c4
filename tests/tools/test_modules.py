import importlib
import sys

import pytest

from agentcore.errors import SetupError
from agentcore.tools.modules import find_function, public_functions

TOOLS = """
from __future__ import annotations
import functools
from dataclasses import dataclass
from os.path import join
from agentcore.tools.python import Tool
import shop_helpers

@dataclass
class Order:
    id: str

def name(): return shop_helpers.NAME
def late():
    import shop_late
    return shop_late.NAME
def order_id(order: Order): return order.id
@functools.cache
def cached(): ...
def _private(): ...
pay = Tool(_private, effect="idempotent")
"""


@pytest.fixture(autouse=True)
def own_imports(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__")):
            del sys.modules[name]


def shop(folder, name="shop"):
    folder.mkdir(exist_ok=True)
    (folder / "shop_tools.py").write_text(TOOLS)
    for sibling in ("shop_helpers.py", "shop_late.py"):
        (folder / sibling).write_text(f"NAME = {name!r}")
    return folder / "shop_tools.py"


def test_public_functions_are_those_that_the_file_defines(tmp_path):
    assert list(public_functions(shop(tmp_path))) == ["name", "late", "order_id", "cached", "pay"]


def test_files_and_siblings_of_one_name_in_two_folders_stay_apart(tmp_path):
    first, second = (public_functions(shop(tmp_path / name, name)) for name in "ab")
    assert (first["name"](), second["name"](), second["late"]()) == ("a", "b", "b")


def test_a_file_is_loaded_once(tmp_path):
    function = public_functions(shop(tmp_path))["name"]
    assert find_function(f"../{tmp_path.name}/shop_tools.py:name", tmp_path) is function
    assert importlib.import_module("shop_tools").name is function


def test_a_file_that_the_host_imported_is_shared_with_it(tmp_path):
    shop(tmp_path)
    sys.path.insert(0, str(tmp_path))
    assert importlib.import_module("shop_tools").name is find_function("shop_tools.py:name", tmp_path)


def test_a_file_named_like_a_standard_module_does_not_replace_it(tmp_path):
    (tmp_path / "wave.py").write_text("def hello(): return 1")
    assert find_function("wave.py:hello", tmp_path)() == 1
    assert hasattr(importlib.import_module("wave"), "Wave_read")


async def test_a_file_binding_starts_at_the_workflows_folder(bind, tmp_path):
    shop(tmp_path)
    assert (await bind(python="shop_tools.py:order_id")(order={"id": "A-1"})).value == "A-1"
    assert bind(python="shop_tools.py:pay").tools.effects == {"t": "idempotent"}
    assert (await bind(python="urllib.parse:unquote")(string="a%20b")).value == "a b"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_saved_on_windows_loads(tmp_path, encoding):
    (tmp_path / "saved.py").write_text("def hello():\n    return 'é'\n", encoding, newline="\r\n")
    assert public_functions(tmp_path / "saved.py")["hello"]() == "é"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1\ndef broken(:\n", r"broken.py:2: "),
        ("x = 1\nimport no_such_package\n", r"broken.py:2: .*no_such_package.*Install"),
        ("import json\n\njson.loads('{')\n", r"broken.py:3: .*JSONDecodeError"),
        ("raise SystemExit(3)\n", r"broken.py:1: .*SystemExit"),
        ("def get_order(): ...\n", r"no function 'getOrder'. Did you mean 'get_order'"),
        (None, "There is no file"),
    ],
)
def test_a_file_that_does_not_load_is_reported_with_its_line(tmp_path, text, message):
    if text:
        (tmp_path / "broken.py").write_text(text)
    with pytest.raises(SetupError, match=message):
        find_function("broken.py:getOrder", tmp_path)
