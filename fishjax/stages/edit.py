"""Apply edits to a survey from a file, and write its tables again.

--edits  a CSV of edits, a VIAME file corrected in DIVE, or a folder of either
"""

from pathlib import Path

from fishjax.config.settings import Settings
from fishjax.errors import InputError
from fishjax.formats import viame
from fishjax.media.workdir import lock_workdir
from fishjax.progress import log
from fishjax.survey import reopening
from fishjax.survey.edit_files import apply_table
from fishjax.survey.session import Session
from fishjax.survey.store.edits import login_name
from fishjax.survey.viame_edits import apply_viame


def run(settings: Settings, workdir: Path, edits: Path, model: Path | None = None) -> None:
    paths = sorted(edits.rglob("*.[cC][sS][vV]")) if edits.is_dir() else [edits]
    if not paths:
        raise InputError(f"--edits={edits} holds no CSV file.")
    author = settings.review.author or login_name()
    with reopening.reopen(workdir, model) as store, lock_workdir(workdir):
        session = Session(store, reopening.last_settings(store, settings).model.threshold)
        with store.transaction():
            apply = {path: apply_viame if viame.is_viame(path) else apply_table for path in paths}
            count = sum(apply[path](session, path, author) for path in paths)
        log.info("%d edits are saved.", count)
        reopening.write_outputs(store, settings, reopening.embed_with_model(store))
