"""What the calls of the page share: the open survey, and checked access to a call's arguments."""

import dataclasses
import math
from typing import Any

from fishjax.errors import InputError
from fishjax.media.files import digest
from fishjax.review.worker import Worker
from fishjax.survey import editing, naming
from fishjax.survey.deployments import Deployment
from fishjax.survey.session import Session
from fishjax.survey.store.files import SurveyFile
from fishjax.survey.summaries import Summaries

FROM_APP = "app"  # The origin of the edits.

type Json = dict[str, Any]


@dataclasses.dataclass
class App:
    session: Session
    summaries: Summaries
    worker: Worker
    author: str  # Of edits, unless the page gives another name.


def deployment_id(deployment: Deployment) -> str:
    """What stands for a deployment in an address. Its name may not be valid Unicode."""
    return digest(deployment.name)


@dataclasses.dataclass
class Request:
    """A call's arguments. One that is missing or of the wrong type raises `InputError`."""

    app: App
    values: Json

    def _get(self, name: str, kind: type | tuple[type, ...]) -> Any:
        if not isinstance(value := self.values.get(name), kind):
            raise InputError(f"The request has no valid {name}.")
        return value

    def text(self, name: str) -> str:
        return self._get(name, str)

    def number(self, name: str) -> float:
        if not (math.isfinite(value := self._get(name, (int, float))) and abs(value) < 1e15):
            raise InputError(f"The request's {name} is out of range.")
        return value

    def whole(self, name: str) -> int:
        return int(self.number(name))

    def numbers(self, name: str) -> list[float]:
        return [Request(self.app, {name: one}).number(name) for one in self._get(name, list)]

    @property
    def author(self) -> str:
        name = naming.clean_name(self.text("author")) if self.values.get("author") else ""
        return name[:100].encode(errors="replace").decode() or self.app.author

    @property
    def species(self) -> str:
        """As the survey spells it. A code or a common name becomes the listed scientific name."""
        session = self.app.session
        name = editing.checked_name(
            session.survey, self.text("species").encode(errors="replace").decode()
        )
        taxon = session.species_list.find(name)
        is_new = session.survey.tracks.index(name) is None
        return editing.checked_name(session.survey, taxon.name) if taxon and is_new else name

    @property
    def file(self) -> SurveyFile:
        if file := self.app.session.files.get(self.text("file")):
            return file
        raise InputError("The survey no longer has that file. Go back to the overview.")

    @property
    def deployment(self) -> Deployment:
        for deployment in self.app.session.deployments.values():
            if deployment_id(deployment) == self.text("deployment"):
                return deployment
        raise InputError("The survey no longer has that deployment. Go back to the overview.")
