import json
import re
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest

from fishjax.main import main
from fishjax.media import images
from tests.helpers import ROOT, table
from tests.review.conftest import fetch
from tests.survey.made_up import VIDEO


def call(address, name, **values):
    status, content = fetch(f"{address}api/{name}", values)
    assert status == 200, content
    return json.loads(content)


def test_only_the_apps_own_page_is_served(address):
    root = address.rsplit("/", 2)[0]
    assert fetch(address)[0] == fetch(f"{address}api/state", {}, Origin=root)[0] == 200
    for path in ("/", "/api/state", "/wrong/", "/%C3%A9/main.js"):
        assert fetch(root + path)[0] == 403
    assert fetch(address, Host="fish.example")[0] == 403
    assert fetch(f"{address}api/state", {}, Origin="http://fish.example")[0] == 403
    for path in ("../server.py", "%2e%2e/server.py", "frame/other/0", "crop/99/0", "crop/1/9"):
        assert fetch(address + path)[0] == 404


def test_a_bad_call_gets_a_message_and_changes_nothing(address):
    frame = call(address, "next_task") | {"file": VIDEO, "frame": 40}
    for name, values in (
        ("edit", frame | {"action": "add", "place": [1, "x"]}),
        ("edit", frame | {"action": "add", "place": [float("nan"), 1]}),
        ("edit", frame | {"action": "add", "place": [500, 500, 9, 9]}),
        ("edit", frame | {"action": "delete", "track": 99}),
        ("confirm", frame | {"count": 2}),
        ("verify", frame),
        ("frame", frame | {"frame": 10**30}),
        ("plan", {}),
        ("name", {"tracks": [1], "species": " "}),
        ("undo", {}),
    ):
        status, content = fetch(f"{address}api/{name}", values)
        assert status == 400 and json.loads(content)["error"]
    assert call(address, "history") == {"actions": []}


def test_frames_are_exact_in_any_order(address):
    content = call(address, "plan", **call(address, "next_task"))["candidates"][0]["content"]
    for number in (90, 5, 10, 60, 55):
        image = images.decode_image(fetch(f"{address}frame/{content}/{number}")[1], "a frame")
        assert np.flatnonzero(image[15, :, 0] > 125)[0] == pytest.approx(5 + number // 2, abs=1)


def test_edits_from_another_process_are_seen(address, out, tmp_path):
    (tmp_path / "edits.csv").write_text("action,track,species\nname,1,cod\n")
    assert main(["--stage=edit", f"--workdir={out}", f"--edits={tmp_path / 'edits.csv'}"]) == 0
    assert call(address, "state")["classes"] == ["fish", "cod"]


def test_a_port_in_use_is_named(out, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["--stage=review", f"--workdir={out}", f"--config.review.port={port}"]) == 1
    assert f"Port {port} cannot be used" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="It sends signals.")
def test_an_edit_survives_a_kill_and_the_tables_are_written_on_leaving(out):
    flags = "--stage=review", f"--workdir={out}", "--config.review.browser=False"
    for stop, track in ((signal.SIGKILL, 1), (signal.SIGTERM, 2)):
        command = [sys.executable, "-m", "fishjax.main", *flags]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
            try:
                address = re.search(r"http://127\.0\.0\.1:\S+", process.stdout.readline())[0]
                call(address, "name", tracks=[track], species="=cod")
            finally:
                process.send_signal(stop)
    assert process.returncode == 0
    assert [row["label"] for row in table(out / "tracks.csv")][:2] == ["'=cod"] * 2
