"""What the package says of itself is true: its public names, and the libraries that it needs."""

import ast
import inspect
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import agentcore
from tests.outside import ROOT

SOURCE = ROOT / "src/agentcore"


def canonical(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def test_type_checkers_see_each_public_name_at_its_home():
    imports = [
        node for node in ast.walk(ast.parse((SOURCE / "__init__.py").read_text())) if type(node) is ast.ImportFrom
    ]
    homes = {alias.asname: node.module for node in imports for alias in node.names if alias.asname}
    assert sorted(homes) == agentcore.__all__
    for name, module in homes.items():
        assert getattr(agentcore, name) is getattr(sys.modules[module], name)


def test_each_public_name_and_method_has_a_docstring():
    bare = []
    for name in agentcore.__all__:
        public = getattr(agentcore, name)
        if callable(public) and (public.__doc__ or f"{name}(").startswith(f"{name}("):  # a dataclass makes one up
            bare.append(name)
        for member, value in inspect.getmembers(public) if isinstance(public, type) else ():
            if member[0] != "_" and (inspect.isfunction(value) or isinstance(value, property)) and not value.__doc__:
                bare.append(f"{name}.{member}")
    assert bare == []


def test_the_project_lists_exactly_the_libraries_that_it_imports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [names for extra, names in project["optional-dependencies"].items() if extra not in ("all", "dev")]
    listed = {canonical(name) for names in (project["dependencies"], *extras) for name in names}
    modules = set()
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                modules.update(name.partition(".")[0] for name in names)
    modules -= {*sys.stdlib_module_names, "agentcore", "pytest"}  # only pytest itself loads the plugin
    distributions = packages_distributions()
    providers = {module: set(map(canonical, distributions[module])) for module in modules}
    assert [module for module, names in providers.items() if not names & listed] == []
    assert listed - set().union(*providers.values()) == set()


def test_an_editor_sees_every_argument_of_the_runtime():
    inner = inspect.signature(agentcore.Runtime.__base__).parameters
    public = inspect.signature(agentcore.Runtime).parameters
    defaults = {name: parameter.default for name, parameter in inner.items()} | {"notify_url": None}
    assert {name: parameter.default for name, parameter in public.items()} == defaults
