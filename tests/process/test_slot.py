"""What a real slot says over its socket."""

import errno
import os
import signal
import socket
import subprocess

import pytest

from okstra.process import wire
from okstra.process.bootstrap import guardian_argv


class Conversation:
    def __init__(self, link, folder):
        self.link, self.folder, self.inbox = link, folder, bytearray()

    def launch(self, *argv, path=os.defpath):
        log = str(self.folder / "log")
        launch = wire.Launch(list(argv), str(self.folder), {"PATH": path}, os.devnull, log, 2**20)
        self.link.sendall(wire.encode(launch._replace(relay=True)))

    def receive(self):
        while (message := wire.take_message(self.inbox)) is None:
            data = self.link.recv(65536)
            assert data, "the slot has gone"
            self.inbox += data
        return message

    def until_exited(self):
        messages = [self.receive()]
        while not isinstance(messages[-1], wire.Exited):
            messages.append(self.receive())
        return messages


@pytest.fixture(params=["", "1"], ids=["fast", "portable"])
def slot(request, tmp_path):
    control, their_control = socket.socketpair()
    link, their_link = socket.socketpair()
    guardian = subprocess.Popen(
        guardian_argv(tmp_path / "lock", str(their_control.fileno())),
        env=os.environ | {"OKSTRA_PORTABLE": request.param},
        pass_fds=[their_control.fileno()],
        start_new_session=True,
    )
    with guardian, control, link:
        with their_control, their_link:
            socket.send_fds(control, [b"."], [their_link.fileno()])
        link.settimeout(60)
        slot = Conversation(link, tmp_path)
        assert isinstance(slot.receive(), wire.Ready)
        yield slot


def test_a_brief_jobs_start_comes_before_its_output_and_its_end(slot):
    slot.launch("echo", "hello")

    started, *rest = slot.until_exited()

    assert isinstance(started, wire.Started)
    assert rest == [wire.Output(wire.STDOUT, b"hello\n"), wire.Exited(0, "exited")]


def test_a_silent_jobs_start_is_told_while_it_runs(slot):
    slot.launch("sleep", "600")

    assert isinstance(slot.receive(), wire.Started)
    slot.link.sendall(wire.encode(wire.Stop()))
    assert slot.receive().cause == "stopped"


def test_an_empty_entry_of_path_is_the_jobs_folder(slot, tmp_path):
    (tmp_path / "tool").write_text("#!/bin/sh\nexit 7\n")
    (tmp_path / "tool").chmod(0o755)

    slot.launch("tool", path="/nowhere:")

    assert slot.until_exited()[-1] == wire.Exited(7, "exited")


def test_a_worker_leads_a_session_of_its_own(slot):
    slot.launch("sleep", "600")

    started = slot.receive()
    session = os.getsid(started.pid)
    slot.link.sendall(wire.encode(wire.Stop()))

    assert session == started.pid
    assert slot.receive().cause == "stopped"


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="needs Linux")
def test_a_worker_inherits_none_of_the_slots_signal_set_up(slot):
    slot.launch("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status")

    _, said, _ = slot.until_exited()

    masks = [int(line.split()[1], 16) for line in said.data.splitlines()]
    standard_signals = 2**31 - 1
    assert [mask & standard_signals for mask in masks] == [0, 0]


@pytest.fixture
def ignoring_sigusr1():
    handler = signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    yield
    signal.signal(signal.SIGUSR1, handler)


def test_a_worker_ignores_a_signal_that_its_dispatcher_ignores(ignoring_sigusr1, slot):
    slot.launch("sh", "-c", "kill -USR1 $$")

    assert slot.until_exited()[-1] == wire.Exited(0, "exited")


def test_a_file_that_is_no_program_is_named(slot, tmp_path):
    (tmp_path / "notes").write_text("Only words.\n")

    slot.launch("./notes")

    assert slot.receive()[1:] == ("spawn-failed", "./notes: Permission denied", errno.EACCES)


def test_a_word_that_cannot_be_encoded_fails_the_launch_and_not_the_slot(slot):
    slot.launch("echo", "\ud800")
    assert slot.receive().cause == "spawn-failed"

    slot.launch("true")
    assert slot.until_exited()[-1] == wire.Exited(0, "exited")
