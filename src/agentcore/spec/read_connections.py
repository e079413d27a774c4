"""The connection settings of tools and models. The file's text is stored with every run, so it may hold no secret."""

import re
from collections.abc import Iterable

from agentcore.spec.reading import Reading
from agentcore.spec.secrets import is_stand_in
from agentcore.spec.shapes import KeyPath

_VARIABLE = r"\$\{[A-Za-z_][A-Za-z0-9_]*\}"
_FILLED_LATER = re.compile(rf"{_VARIABLE}|\{{[\w.]+\}}")
# Narrower than the names that are masked, since a wrong guess here refuses a sound file: not Idempotency-Key.
_CREDENTIAL = re.compile(
    r"(?:^|[-_])(?:authorization|token|secret|password|passwd|(?:api|access|secret|subscription)[-_]?key)$",
    re.IGNORECASE,
)


def check_url(reading: Reading, path: KeyPath, url: str) -> None:
    login = re.match(r"[^/]*//[^/:]*:([^/]+)@", url)
    if login and not re.fullmatch(_VARIABLE, login[1]):
        _refuse_secret(reading, path, "A password")
    elif names := [name for name, value in re.findall(r"[?&]([\w-]+)=([^&#]*)", url) if _is_credential(name, value)]:
        _refuse_secret(reading, path, f"The value of {names[0]}")
    elif not re.match(f"(?i)https?://.|{_VARIABLE}", url):
        reading.report(path, "A URL must start with http://, https:// or ${NAME}.")
    else:
        _check_variables(reading, path, url)


def check_api_key(reading: Reading, path: KeyPath, key: str) -> None:
    if not re.fullmatch(_VARIABLE, key) and not is_stand_in(key):
        _refuse_secret(reading, path, "An API key")


def read_headers(reading: Reading, path: KeyPath, names: Iterable[str]) -> dict[str, str]:
    headers = read_environment(reading, path, names)
    for name, value in headers.items():
        if not _is_credential(name, value):
            _check_variables(reading, (*path, name), value)
    return headers


def read_environment(reading: Reading, path: KeyPath, names: Iterable[str]) -> dict[str, str]:
    texts = {name: reading.written((*path, name)) for name in names}
    for name, value in texts.items():
        if _is_credential(name, value):
            _refuse_secret(reading, (*path, name), f"The value of {name}")
    return texts


def _is_credential(name: str, value: str) -> bool:
    is_literal = len(value) > len("false") and not _FILLED_LATER.search(value)  # REQUIRE_TOKEN: false is a switch
    return is_literal and bool(_CREDENTIAL.search(name)) and not is_stand_in(value)


def _check_variables(reading: Reading, path: KeyPath, text: str) -> None:
    """A shell's other forms, such as ${NAME:-default}, would be sent as they stand."""
    if "${" in re.sub(_VARIABLE, "", text):
        reading.report(path, "This ${ starts no variable.", "Write ${NAME}, with only letters, digits and _ inside.")


def _refuse_secret(reading: Reading, path: KeyPath, what: str) -> None:
    reading.secret_lines.add(reading.place(path).line)
    hint = "Put it in an environment variable, and write ${NAME} here."
    reading.report(path, f"{what} must not be in the file, because the file's text is stored with every run.", hint)
