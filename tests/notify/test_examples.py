"""The commands in docs/notify.md, against a web server on loopback and a stand-in for mail."""

import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from gputui.model.ending import Ending
from gputui.notify.command import run_command
from gputui.notify.event import Event

PAGE = Path(__file__).parents[2] / "docs/notify.md"
EVENT = Event.of_ending(Ending(1), "gpu01", "7", '@a "b" $(c) `d`')


def example(start):
    (command,) = re.findall(rf"--notify '({start} [^']*)'", PAGE.read_text())
    return command


def test_mail_gets_the_sentence_and_the_event(tmp_path, monkeypatch):
    mail = tmp_path / "mail"
    mail.write_text(f'#!/bin/sh\n{{ printf "%s\\n" "$@"; cat; }} > {tmp_path}/sent\n')
    mail.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert run_command(example("mail"), EVENT, 30) is None
    *arguments, body = (tmp_path / "sent").read_text().splitlines()
    assert arguments == ["-s", EVENT.message, "you@example.org"]
    assert json.loads(body)["ending"]["exit_status"] == 1


@pytest.mark.skipif(not shutil.which("curl") or not shutil.which("jq"), reason="needs curl and jq")
@pytest.mark.parametrize(("start", "read"), [("curl", bytes.decode), ("jq", lambda body: json.loads(body)["text"])])
def test_a_web_hook_gets_the_sentence(start, read, monkeypatch):
    bodies = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        monkeypatch.setenv("WEBHOOK", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert run_command(example(start), EVENT, 30) is None
    assert list(map(read, bodies)) == [EVENT.message]
