"""The commands on a real pseudo-terminal."""

import os
import pty
import re
import select
import signal
import subprocess

import pytest

from tests.cli.workflows import ledger, start, stored, timing_out
from tests.commands import wait_until


class Terminal:
    def __init__(self, spawn, arguments, **streams):
        self._screen, device = pty.openpty()
        streams = {"stdin": device, "stdout": device, "stderr": device} | streams
        self.process = spawn(*arguments, env={"TERM": "xterm", "COLUMNS": "100"}, **streams)
        self._device, self._bytes, self._seen = device, b"", 0

    @property
    def text(self):
        while select.select([self._screen], [], [], 0)[0]:
            self._bytes += os.read(self._screen, 65536)
        return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", self._bytes.decode(errors="replace"))

    def expect(self, words):
        wait_until(lambda: words in self.text[self._seen :])
        self._seen = self.text.index(words, self._seen) + len(words)

    def reply(self, prompt, keys):
        self.expect(prompt)
        os.write(self._screen, keys.encode())

    def exit_code(self):
        wait_until(lambda: self.text is not None and self.process.poll() is not None)
        return self.process.returncode

    def close(self):
        os.close(self._screen)
        os.close(self._device)


@pytest.fixture
def terminal(spawn):
    opened = []

    def open_one(*arguments, **streams):
        opened.append(Terminal(spawn, arguments, **streams))
        return opened[-1]

    yield open_one
    for one in opened:
        one.close()


def test_a_chat_is_a_chat_and_each_answer_is_typed_by_its_field(terminal):
    chat = terminal("run", "chat.yaml")
    chat.reply("Who is there?\r\n> ", "Zoë\n")
    chat.reply("How many seats, Zoë?\r\nseats (integer) > ", "a few\n")
    chat.reply("expected a number", "12\n")
    chat.reply("9", "3\n")
    assert chat.exit_code() == 0 and "3 seats for Zoë." in chat.text and "→" not in chat.text


def test_the_questions_of_child_runs_are_asked_too(terminal, here):
    family = terminal("run", "family.yaml", "--id", "f")
    family.reply("[finance] Pay ann?", "y\n\n")
    family.reply("[finance] Pay bob?", "no\nToo dear.\n")
    assert (family.exit_code(), stored(here, "f").context) == (0, {"ends": ["done", "declined"]})


def test_a_question_times_out_while_someone_is_typing(terminal, here):
    (here / "soon.yaml").write_text(timing_out("1500ms"))
    run = terminal("run", "soon.yaml", "--input", '{"name": "ann", "cents": 500}')
    run.reply("Pay ann?", "ye")
    assert run.exit_code() == 0 and "finished in declined" in run.text and ledger(here) == []


def test_the_end_of_input_leaves_the_run_waiting(terminal):
    chat = terminal("run", "chat.yaml", "--id", "c")
    chat.reply("> ", "\x04")
    assert chat.exit_code() == 3 and "agentcore answer c greet.1" in chat.text


def test_an_answer_without_its_request_shows_the_question_first(terminal, here):
    start(here, "ann")
    for keys, code, paid in (("no\n", 2, []), ("yes\n", 0, ["ann 500"])):
        answer = terminal("answer", "ann", "approved=yes")
        answer.reply("Pay ann?\r\nAnswer this with approved=yes?", keys)
        assert (answer.exit_code(), ledger(here)) == (code, paid)


def test_the_progress_bar_stays_out_of_redirected_results(terminal, here):
    (here / "rows.csv").write_text("id,name,cents\na,ann,5\nb,bob,6\n")
    batch = terminal("run", "pay.yaml", "--each", "rows.csv", stdout=subprocess.PIPE)
    assert batch.exit_code() == 0 and "/2" in batch.text
    assert [line.split()[:2] for line in batch.process.stdout] == [["a", "finished"], ["b", "finished"]]


def test_results_on_the_terminal_go_above_the_bar_and_hold_no_escape_or_markup(terminal, here):
    (here / "rows.csv").write_text("id,name,cents\nfirst,\x1b]0;x\x07[red]:smile:,500\n")
    batch = terminal("run", "pay.yaml", "--each", "rows.csv")
    assert batch.exit_code() == 3
    assert "\rfirst  waiting in approve  Pay \\x1b]0;x\\x07[red]:smile:?\r\n" in batch.text


def test_work_keeps_running_until_it_is_interrupted(terminal):
    worker = terminal("work")
    worker.expect("Working until stopped.")
    worker.process.send_signal(signal.SIGINT)
    assert worker.exit_code() == 0
