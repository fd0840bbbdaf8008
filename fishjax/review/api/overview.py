"""The deployments and their species, and the next MaxN to verify."""

from fishjax.review.app import App, Json, Request, deployment_id
from fishjax.survey.summaries import Summary

_COUNTING_SECONDS = 0.4  # For one call. The page calls again while deployments are pending.


def species_rows(summary: Summary) -> list[Json]:
    return [
        {"label": label, "maxn": maxn, "auto": auto, "verifiedBy": author}
        for label, maxn, auto, author in summary.species
    ]


def overview(app: App, request: Request) -> Json:
    pending = app.summaries.update(_COUNTING_SECONDS)
    summaries, rows = app.summaries.latest(), []
    for name, deployment in app.session.deployments.items():
        summary = summaries.get(name)
        rows.append(
            {
                "id": deployment_id(deployment),
                "name": name,
                "site": deployment.site,
                "seconds": summary.seconds if summary else 0,
                "tracks": len(summary.tracks) if summary else 0,
                "unnamed": summary.unnamed_maxn if summary else 0,
                "species": summary and species_rows(summary),
            }
        )
    named = len(app.session.survey.tracks.given)
    return {"deployments": rows, "pending": pending, "named": named, "failed": app.session.failed}


def next_task(app: App, request: Request) -> Json:
    """The first MaxN that is not verified, after the `deployment` and `species` if they are given.

    The search wraps around. The result is empty once all is verified.
    """
    deployments = list(app.session.deployments.values())
    start = deployments.index(request.deployment) if "deployment" in request.values else 0
    after = request.text("species") if "species" in request.values else ""
    for step, deployment in enumerate([*deployments[start:], *deployments[: start + 1]]):
        for species in app.summaries.current(deployment).species:
            if species.verified_by is None and (step or species.label > after):
                return {"deployment": deployment_id(deployment), "species": species.label}
    return {}


def first_species(app: App, request: Request) -> Json:
    """The species of a `deployment` to open: the first that is not verified, if there is one."""
    rows = app.summaries.current(request.deployment).species
    labels = [row.label for row in sorted(rows, key=lambda row: row.verified_by is not None)]
    species = (labels or app.session.survey.tracks.classes)[0]
    return {"deployment": request.text("deployment"), "species": species}


CALLS = overview, next_task, first_species
