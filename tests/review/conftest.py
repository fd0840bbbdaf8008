import json
import queue
import shutil
import threading
import urllib.error
import urllib.request

import pytest

from fishjax.config.loading import default_settings
from fishjax.review.server import open_app, open_server
from fishjax.survey.reopening import reopen
from tests.survey.made_up import make_survey

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_QUIET = "--disable-background-networking", "--disable-component-update", "--disable-sync"


def fetch(address, body=None, **headers):
    """The status and the content of a response."""
    data = None if body is None else json.dumps(body).encode()
    try:
        with _OPENER.open(urllib.request.Request(address, data, headers)) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read()


@pytest.fixture
def out(tmp_path):
    return make_survey(tmp_path)


@pytest.fixture
def address(out):
    """Of the app, which is served from a thread."""
    started = queue.Queue()

    def serve():
        settings = default_settings().updated({"review.author": "Kim"})
        with reopen(out) as store, open_app(store, settings) as app, open_server(app, 0) as opened:
            started.put(opened)
            opened[0].run([opened[1]])

    thread = threading.Thread(target=serve)
    thread.start()
    server, _, address = started.get(timeout=60)
    yield address
    server.should_exit = True
    thread.join()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", *_QUIET])
