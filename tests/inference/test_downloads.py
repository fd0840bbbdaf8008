"""Downloading weights, from a stand-in for the Hugging Face hub on loopback."""

import http.server
import re
import threading

import pytest
from huggingface_hub import constants, file_download

from fishjax import InputError
from fishjax.inference.weights import REVISIONS, read_weights
from fishjax.models.encoders import ENCODERS
from tests.parity import GOLDEN, TINY

MODEL = "nvidia/mit-b0"
CONTENT = (GOLDEN / "tiny_mit/pytorch_model.bin").read_bytes()


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.paths.append(self.path)
        exists = self.path == f"/{MODEL}/resolve/{REVISIONS[MODEL]}/pytorch_model.bin"
        self.send_response(200 if exists else 404)
        self.send_header("X-Repo-Commit", REVISIONS[MODEL])
        self.send_header("ETag", '"abc123"')
        self.send_header("Content-Length", str(len(CONTENT) if exists else 0))
        if not exists:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT[: self.server.length])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.paths, server.length = [], len(CONTENT)
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(file_download.time, "sleep", lambda _: None)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_every_encoder_is_pinned_to_a_commit():
    assert REVISIONS.keys() == {e.weights for name, e in ENCODERS.items() if name not in TINY}
    assert all(re.fullmatch("[0-9a-f]{40}", commit) for commit in REVISIONS.values())


def test_the_pinned_revision_is_downloaded_once(hub):
    assert read_weights(MODEL)["encoder.layer_norm.0.bias"].shape == (8,)
    hub.paths.clear()
    read_weights(MODEL)
    assert hub.paths == []


def test_a_cut_download_is_reported_and_the_next_try_succeeds(hub):
    hub.length = 1000
    with pytest.raises(InputError, match=rf"Could not download {MODEL}.*connection"):
        read_weights(MODEL)
    hub.length = len(CONTENT)
    assert "encoder.layer_norm.0.bias" in read_weights(MODEL)


def test_a_missing_model_is_reported_with_the_alternatives(hub):
    with pytest.raises(InputError, match=r"Could not download nobody/none.*model\.weights=DIR"):
        read_weights("nobody/none")


def test_an_unwritable_cache_is_not_blamed_on_the_connection(hub, tmp_path):
    (tmp_path / "cache").write_text("A file blocks the folder, even for root.")
    with pytest.raises(InputError, match=r"Cannot save .*HF_HUB_CACHE") as caught:
        read_weights(MODEL)
    assert "connection" not in str(caught.value)
