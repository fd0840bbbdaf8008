"""Open a survey in the browser, to name species and verify each MaxN."""

from pathlib import Path

from fishjax.config.settings import Settings
from fishjax.review.server import serve
from fishjax.survey.reopening import reopen


def run(settings: Settings, workdir: Path, model: Path | None = None) -> None:
    with reopen(workdir, model) as store:
        serve(store, settings)
