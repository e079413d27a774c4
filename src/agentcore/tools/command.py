"""Programs as tools: an argument list, never a shell."""

import asyncio
import contextlib
import os
import re
import signal
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

from agentcore.errors import SetupError
from agentcore.spec.secrets import Secrets
from agentcore.spec.workflow import CommandBinding, ToolSpec
from agentcore.tools.adapter import CallError, Unfit
from agentcore.tools.service import Attempt, TemplateService
from agentcore.tools.settings import KEY_PLACEHOLDER, SLOT, as_text, fill, names_in

INHERITED_VARIABLES = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR", "TEMP", "SYSTEMROOT")
GRACE_SECONDS = 1.0

_INTERPRETER = re.compile(r"(ba|da|k|z|fi)?sh|python[\d.]*|node|perl|ruby")
_SCRIPT_OPTION = re.compile(r"-[a-z]*c|-e")
_OPTION_NAME = re.compile(r"-|--[^=]*")
_CUT_MARK = b"\n[output cut]\n"
_ENVELOPE_BYTES = 64  # the names and the exit code around the two streams


class _Output:
    """Keeps the start and the end of a stream, where a program says what it does and how it went."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._start = bytearray()
        self._end = bytearray()  # the latest bytes, once the start is full

    def add(self, data: bytes) -> None:
        room_bytes = self._max_bytes - len(self._start)
        self._start += data[:room_bytes]
        self._end += data[room_bytes:]
        del self._end[: -self._max_bytes]

    def text(self, secrets: Secrets) -> str:
        def masked(data: bytearray) -> bytes:
            return secrets.mask_text(data.decode(errors="replace").replace("\0", "\ufffd")).encode()

        start = masked(self._start)
        if not self._end and len(start) <= self._max_bytes:
            return start.decode()
        end = masked((self._start + self._end)[-self._max_bytes :])
        # Masking cannot recognise half of a secret, so the text next to each cut is dropped too.
        side_bytes = max(min((self._max_bytes - len(_CUT_MARK)) // 2, min(len(start), len(end)) - secrets.longest), 0)
        start, end = start[:side_bytes], end[len(end) - side_bytes :]
        whole_lines = (start.rpartition(b"\n")[0] or start) + _CUT_MARK + (end.partition(b"\n")[2] or end)
        return whole_lines.decode(errors="ignore")


class _Process(asyncio.SubprocessProtocol):
    def __init__(self, max_bytes: int) -> None:
        self.outputs = {1: _Output(max_bytes), 2: _Output(max_bytes)}
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.outputs[fd].add(data)

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()

    async def settle(self) -> None:
        """Waits only briefly for the pipes to close, since a background child may keep them open for good."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                await self.drained.wait()


class CommandTool(TemplateService):
    def __init__(self, spec: ToolSpec, binding: CommandBinding, folder: Path) -> None:
        super().__init__(spec, [*binding.argv, *binding.env.values()])
        self._binding = binding
        self._folder = folder
        argv = binding.argv
        if names := names_in([argv[0], binding.cwd], "argument"):
            raise SetupError(f"{{{names[0]}}} would choose the program or its folder. Pass it as an argument")
        for index in range(2, len(argv)):
            is_script = _SCRIPT_OPTION.fullmatch(argv[index - 1]) and any(
                _INTERPRETER.fullmatch(Path(word).name) for word in argv[: index - 1]
            )
            if is_script and (names := names_in([argv[index]], "argument")):
                raise SetupError(
                    f"{{{names[0]}}} is inside a script, where its value would run as code. Pass it as a further "
                    f"argument or in `env`, or write {{{{{names[0]}}}}} to keep the braces"
                )

    def prepare(self, values: dict[str, Any], remaining: dict[str, Any]) -> tuple[list[str], dict[str, str], str]:
        binding = self._binding
        options_end = binding.argv.index("--") if "--" in binding.argv else len(binding.argv)
        argv = [
            fill(word, values, _place_among_options if index < options_end else _place)
            for index, word in enumerate(binding.argv)
        ]
        for word, filled in zip(binding.argv[1:options_end], argv[1:], strict=False):
            if filled.startswith("-") and (slot := SLOT.match(word)) and slot["argument"]:
                raise Unfit(f"'{slot['argument']}' would be read as an option: it cannot make a word start with '-'")
        environment = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        environment |= {name: fill(text, values, _place) for name, text in binding.env.items()}
        environment["AGENTCORE_KEY"] = values[KEY_PLACEHOLDER]
        return argv, environment, as_text(remaining) if remaining else ""

    async def send(self, attempt: Attempt) -> Any:
        argv, environment, standard_input = self.prepared(attempt.request)
        folder = self._folder / fill(self._binding.cwd)
        max_stream_bytes = max((self.spec.max_result_bytes - _ENVELOPE_BYTES) // 2, 1)
        attempt.sent = True
        try:
            transport, process = await asyncio.get_running_loop().subprocess_exec(
                lambda: _Process(max_stream_bytes),
                *argv,
                stdin=PIPE if standard_input else DEVNULL,
                env=environment,
                cwd=folder,
                start_new_session=True,  # a group that can be ended whole, and that the terminal's Ctrl-C misses
            )
        except OSError as error:
            fix = "Check the command and its cwd."
            raise CallError("unsent", f"'{self._binding.argv[0]}' did not start: {error.strerror}. {fix}") from None
        try:
            if isinstance(pipe := transport.get_pipe_transport(0), asyncio.WriteTransport):
                pipe.write(standard_input.encode())
                pipe.close()
            await process.exited.wait()
            await process.settle()
        except BaseException:
            await _end_group(transport, process)
            raise
        finally:
            transport.close()
        exit_code = transport.get_returncode() or 0
        if exit_code < 0:
            raise CallError("unknown", f"The program was ended by signal {-exit_code}.")
        stdout, stderr = (output.text(attempt.secrets) for output in process.outputs.values())
        return {"exitCode": exit_code, "stdout": stdout, "stderr": stderr}


async def _end_group(transport: asyncio.SubprocessTransport, process: _Process) -> None:
    if sys.platform == "win32":
        return  # closing the transport ends the program
    try:
        with contextlib.suppress(OSError):
            os.killpg(transport.get_pid(), signal.SIGTERM)
        await process.settle()
    finally:
        with contextlib.suppress(OSError):
            os.killpg(transport.get_pid(), signal.SIGKILL)
    await process.settle()


def _place(name: str, value: str, before: str) -> str:
    if "\0" in value:
        raise Unfit(f"'{name}' holds a NUL character")
    return value


def _place_among_options(name: str, value: str, before: str) -> str:
    if _OPTION_NAME.fullmatch(before):
        raise CallError("refused", f"{{{name}}} would name an option. Write it as --option={{{name}}}.")
    return _place(name, value, before)
