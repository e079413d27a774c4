"""Finds the functions behind `file.py:function`, `package.module:function` and `--tools FILE.py`."""

import hashlib
import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

from agentcore.errors import SetupError
from agentcore.spec.diagnostics import suggest
from agentcore.tools.python import Tool

_modules: dict[Path, ModuleType] = {}
_folders: set[str] = set()  # those that were added to `sys.path` here


def public_functions(path: str | Path) -> dict[str, Callable[..., Any] | Tool]:
    """The functions that a file defines and its `Tool` objects, except for names that start with an underscore."""
    module = _load_file(Path(path))

    def is_tool(value: Any) -> bool:
        if isinstance(value, Tool):
            return True
        return callable(value) and inspect.isfunction(inspect.unwrap(value)) and value.__module__ == module.__name__

    return {name: value for name, value in vars(module).items() if not name.startswith("_") and is_tool(value)}


def find_function(target: str, folder: Path) -> Any:
    source, _, name = target.rpartition(":")
    found: Any = _load_file(folder / source) if source.endswith(".py") else _import(source)
    for part in name.split("."):
        if not hasattr(found, part):
            raise SetupError(f"{source} has no function '{name}'.{suggest(part, dir(found))}")
        found = getattr(found, part)
    return found


def _import(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise _import_error(name, error) from None


def _load_file(path: Path) -> ModuleType:
    path = path.resolve()
    if path not in _modules:
        if not path.is_file():
            raise SetupError(f"There is no file {path}. Check the path.")
        # The host may have imported the file, or be the file. Its state must then be shared, not made again.
        known = (sys.modules.get(name) for name in (path.stem, f"{path.parent.name}.{path.stem}", "__main__"))
        _modules[path] = next((module for module in known if module and _file_of(module) == path), None) or _run(path)
    return _modules[path]


def _file_of(module: ModuleType) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file).resolve() if file else None


def _run(path: Path) -> ModuleType:
    folder = str(path.parent)
    name = f"_agentcore_tools_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
    loader = SourceFileLoader(name, str(path))
    spec = spec_from_loader(name, loader)
    assert spec
    module = module_from_spec(spec)
    _open_folder(path.parent)

    names = [name]
    found = PathFinder.find_spec(path.stem)
    if found and found.origin == str(path) and path.stem not in (*sys.modules, *sys.builtin_module_names):
        names.append(path.stem)  # a sibling that imports this file gets this module
    sys.modules.update(dict.fromkeys(names, module))
    sys.path.insert(0, folder)
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        for failed in names:
            sys.modules.pop(failed, None)
        raise _import_error(str(path), error) from None
    finally:
        sys.path.remove(folder)
    return module


def _open_folder(folder: Path) -> None:
    """Lets `import helpers` find this folder's file, although another workflow's folder had one of that name."""
    importlib.invalidate_caches()
    siblings = {entry.stem for entry in folder.iterdir() if entry.suffix == ".py" or entry.is_dir()}
    others = _folders - {str(folder)}
    for name, module in list(sys.modules.items()):
        top = name.partition(".")[0]
        if top in siblings and (file := _file_of(module)):
            homes = (Path(other, top) for other in others)
            if any(file == home.with_suffix(".py") or file.is_relative_to(home) for home in homes):
                del sys.modules[name]
    if str(folder) not in sys.path or str(folder) in _folders:
        # The folder stays importable for imports inside functions, ahead of earlier workflows' folders.
        sys.path[:] = [entry for entry in sys.path if entry not in _folders] + [str(folder), *sorted(others)]
        _folders.add(str(folder))


def _import_error(source: str, error: BaseException) -> SetupError:
    if isinstance(error, SyntaxError):
        return SetupError(f"{error.filename or source}:{error.lineno}: {error.msg}. Fix the file.")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    own = [frame for frame in frames if Path(frame.filename).parent == Path(source).parent] or frames
    place = f"{own[-1].filename}:{own[-1].lineno}" if own else source
    fix = "Install it, or correct the name." if isinstance(error, ModuleNotFoundError) else "Fix the file."
    return SetupError(f"{place}: importing it raised {type(error).__name__}: {error}. {fix}")
