"""Serving the app to this computer alone.

Every address starts with a random token, so that no other user or web page can reach the survey.
Calls run one at a time in the server's own thread, which owns the store's connection.
"""

import contextlib
import json
import mimetypes
import re
import secrets
import signal
import socket
import threading
import webbrowser
from collections.abc import Iterator
from pathlib import Path

import uvicorn
from starlette import requests
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fishjax.config.settings import Settings
from fishjax.errors import InputError
from fishjax.media.workdir import lock_workdir
from fishjax.progress import log
from fishjax.review.api import CALLS
from fishjax.review.app import App, Request
from fishjax.review.frames import FrameReader
from fishjax.review.worker import Worker
from fishjax.survey import reopening
from fishjax.survey.session import Session
from fishjax.survey.stereo.editing import right_view
from fishjax.survey.store import edits, files, results
from fishjax.survey.store.database import Store, explained_errors
from fishjax.survey.summaries import Summaries

_HOST = "127.0.0.1"
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
}


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    """The app, for requests that have the token and are from its own page on this computer."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                added = ((name.encode(), value.encode()) for name, value in _HEADERS.items())
                message["headers"] = [*message["headers"], *added]
            await send(message)

        headers = requests.HTTPConnection(scope).headers
        host = headers.get("host", "")
        given = scope["path"].removeprefix("/").partition("/")[0]
        is_allowed = (
            re.fullmatch(
                r"(127\.0\.0\.1|localhost)(:\d+)?", host
            )  # An SSH tunnel has its own port.
            and headers.get("origin", f"http://{host}") == f"http://{host}"
            and secrets.compare_digest(given.encode(errors="replace"), token.encode())
        )
        refusal = PlainTextResponse("Open the whole address that fishjax printed.", 403)
        await (app if is_allowed else refusal)(scope, receive, send_with_headers)

    return guard


def _json(value: object, status: int = 200) -> Response:
    # Escaped as ASCII, as a file's name may not be valid Unicode.
    return Response(json.dumps(value), status, media_type="application/json")


def _routes(app: App, reader: FrameReader) -> list[Route | Mount]:
    session, store = app.session, app.session.store

    async def call(request: requests.Request) -> Response:
        try:
            values = await request.json()
        except ValueError:
            values = None
        if request.path_params["name"] not in CALLS or not isinstance(values, dict):
            return _json({"error": "There is no such call."}, 404)
        with explained_errors(store.path):
            session.refresh()
            return _json(CALLS[request.path_params["name"]](app, Request(app, values)))

    async def frame(request: requests.Request) -> Response:
        session.refresh()
        content, number = request.path_params["content"], min(request.path_params["frame"], 2**62)
        copies = [file for file in session.files.values() if file.content == content]
        found = next(results.read_frames(store, content, 1, False, number, number), None)
        if not copies or not found:
            return _json({"error": "The survey has no such frame."}, 404)
        file = next((one for one in copies if files.is_in_place(store, one.path)), None)
        if not file:
            return _json({"error": f"{copies[0].path} has moved or changed.", "isMoved": True}, 404)
        return Response(
            await run_in_threadpool(reader.jpeg, file, found.time), 200, None, "image/jpeg"
        )

    async def right_frame(request: requests.Request) -> Response:
        session.refresh()
        content, number = request.path_params["content"], min(request.path_params["frame"], 2**62)
        file = next((file for file in session.files.values() if file.content == content), None)
        if not file:
            return _json({"error": "The survey has no such frame."}, 404)
        pair, (chapter, time) = right_view(store, content, number)
        right = file._replace(path=chapter.path, content=pair.inputs + chapter.name)
        return Response(await run_in_threadpool(reader.jpeg, right, time), media_type="image/jpeg")

    async def crop(request: requests.Request) -> Response:
        number, index = min(request.path_params["track"], 2**62), request.path_params["index"]
        file = files.file_of_track(store, number)
        crops = results.read_crops(store, file.content, number - file.first_track) if file else []
        if index >= len(crops):
            return _json({"error": "The survey has no such crop."}, 404)
        return Response(crops[index], media_type="image/jpeg")

    mimetypes.add_type("text/javascript", ".js")  # Windows's registry may call it plain text.
    return [
        Route("/api/{name}", call, methods=["POST"]),
        Route("/frame/{content}/{frame:int}", frame),
        Route("/frame/{content}/right/{frame:int}", right_frame),
        Route("/crop/{track:int}/{index:int}", crop),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]


async def _explain(request: requests.Request, error: Exception) -> Response:
    return _json({"error": str(error)}, 400)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_HOST, port))
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used: {error.strerror}. Give another --config.review.port, "
            "or leave it out."
        ) from error


@contextlib.contextmanager
def open_app(store: Store, settings: Settings) -> Iterator[App]:
    """The app with its worker running, which is all that a call needs."""
    threshold = reopening.last_settings(store, settings).model.threshold
    is_new = threshold != store.get("last_run")["settings"]["model.threshold"]
    session, worker = Session(store, threshold if is_new else None), Worker(store.path, settings)
    worker.wants_tables = is_new
    worker.start()
    try:
        yield App(session, Summaries(session), worker, settings.review.author or edits.login_name())
    finally:
        worker.stop()


@contextlib.contextmanager
def open_server(app: App, port: int) -> Iterator[tuple[uvicorn.Server, socket.socket, str]]:
    """A server that is ready to run, its listening socket, and the address of the page."""
    token = secrets.token_urlsafe(16)
    with _listen(port) as listener, contextlib.closing(FrameReader()) as reader:
        site = Starlette(
            routes=[Mount(f"/{token}", routes=_routes(app, reader))],
            exception_handlers={InputError: _explain, OSError: _explain},
        )
        config = uvicorn.Config(
            _guarded(site, token),
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        yield (
            uvicorn.Server(config),
            listener,
            f"http://{_HOST}:{listener.getsockname()[1]}/{token}/",
        )


def serve(store: Store, settings: Settings) -> None:
    """Serves the survey until Ctrl+C, and then brings its tables up to date."""
    with open_app(store, settings) as app, open_server(app, settings.review.port) as opened:
        server, listener, address = opened
        print(f"Review the survey at {address}\nEdits are saved at once. Ctrl+C stops.", flush=True)
        if settings.review.browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            server.run([listener])
        log.info("Stopping. Ctrl+C again stops at once, and loses no edit.")
    if not reopening.outputs_are_current(store):
        with lock_workdir(store.path.parent):
            reopening.write_outputs(store, settings, reopening.embed_with_model(store))
