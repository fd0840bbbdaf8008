"""The user's own tables, which a survey remembers until they are replaced or cleared."""

import dataclasses
from collections.abc import Collection, Mapping
from pathlib import Path

from fishjax.errors import InputError
from fishjax.media.files import read_limited
from fishjax.media.user_tables import Row, parse_table
from fishjax.progress import log
from fishjax.survey import naming
from fishjax.survey.deployments import Deployment, parse_deployments
from fishjax.survey.manual import ManualCount, parse_manual
from fishjax.survey.store import decisions, files, results
from fishjax.survey.store.database import Store
from fishjax.survey.store.decisions import UserTable
from fishjax.survey.store.outputs import is_own_output

CLEAR = "none"  # `--names=none` forgets the remembered table.

# By kind ("names", "deployments" or "manual"), each table that this run replaces. None clears one.
type GivenTables = dict[str, UserTable | None]


@dataclasses.dataclass(frozen=True)
class UserTables:
    """What the given and the remembered tables say, with the names that the files have today.

    Attributes:
        names: the species of tracks of present files, by track number.
        table_names: all the names of a newly given table, which will replace the last one's.
    """

    deployments: list[Deployment] = dataclasses.field(default_factory=list)
    manual: list[ManualCount] = dataclasses.field(default_factory=list)
    names: dict[int, str] = dataclasses.field(default_factory=dict)
    given: GivenTables = dataclasses.field(default_factory=dict)
    table_names: dict[int, str] | None = None

    def remember(self, store: Store) -> None:
        """Saves the given tables in place of the remembered ones."""
        with store.transaction():
            for kind, table in self.given.items():
                decisions.save_table(store, kind, table)
            if self.table_names is not None:
                decisions.replace_names(store, self.table_names)


def read_given(
    store: Store, paths: Mapping[str, Path | None], names: Collection[str]
) -> GivenTables:
    """The content of the tables at `paths`, by kind, checked against the `names` of the footage.

    A user may type into `tracks.csv` or `maxn.csv` and give that. fishjax then writes the file
    anew, so when the same command is run again, what was typed is taken from the store.
    """
    given: GivenTables = {}
    for kind, path in paths.items():
        if path is None:
            continue
        if path == Path(CLEAR) and not path.exists():
            given[kind] = None
        elif not is_own_output(store, path):
            given[kind] = UserTable(path.resolve(), read_limited(path))
        elif kind != "names":
            before = decisions.read_table(store, kind)
            if not before or before.path.name != path.name:
                raise InputError(
                    f"--{kind}={path} is just as fishjax wrote it. Type your own values into it, "
                    "or give another table."
                )
    # A table may also name files from other folders, or remembered deployments. `load` knows them.
    has_others = any(row.present and row.name not in names for row in files.read_rows(store))
    if not has_others and (
        "deployments" in given or not decisions.read_table(store, "deployments")
    ):
        _check_early(given, names)
    return given


def _check_early(given: GivenTables, names: Collection[str]) -> None:
    """Raises `InputError` for a table that does not fit files of these names, before any work."""
    deployments = []
    if table := given.get("deployments"):
        deployments = parse_deployments(table.content, str(table.path), names)
    if table := given.get("manual"):
        parse_manual(table.content, str(table.path), names, deployments)
    if table := given.get("names"):
        _name_rows(table)


def _name_rows(table: UserTable) -> list[Row]:
    return parse_table(table.content, table.path, ("track", "species"), ("track", "label"))


def _typed_label(store: Store, row: Row, file: files.SurveyFile) -> str:
    """The label in a row of `tracks.csv`, if a person gave it, now or before."""
    label = " ".join(row.text("label").split())
    if row.text("named_by") == "likeness":
        return "" if label == row.text("suggestion") else label
    if row.text("named_by") == "model":
        index = results.read_track_class(store, file.content, row.whole("track") - file.first_track)
        return "" if label == store.get("classes")[index] else label
    return label


def _parse_names(store: Store, table: UserTable) -> dict[int, str]:
    """The names in a `track,species` table or in an edited `tracks.csv`, checked to be ours."""
    rows = _name_rows(table)
    columns = rows[0].cells if rows else {}
    names = naming.parse_names(table.content, str(table.path)) if "species" in columns else {}
    listed = set()
    for row in (row for row in rows if row.text("species") or row.text("label")):
        number = row.whole("track")
        listed.add(number)
        file = files.file_of_track(store, number)
        key = row.text("survey_key")
        if key and (not file or key != decisions.survey_key(store, file)):
            raise InputError(
                f"{table.path} was saved from another survey, in which track {number} is another "
                "fish. Give it with the --workdir whose report it came from."
            )
        if not file:
            raise InputError(f"{row.where} names track {number}, which this survey does not have.")
        if label := _typed_label(store, row, file):
            names.setdefault(number, label)
    if "named_by" not in columns:
        return names
    # tracks.csv lists only the tracks that count, so it says nothing of the others.
    before = decisions.read_names(store, decisions.FROM_TABLE)
    return {number: name for number, name in before.items() if number not in listed} | names


def _of_present_files(
    store: Store, names: dict[int, str], present: Collection[files.SurveyFile]
) -> dict[int, str]:
    """The names of present tracks. Those of a removed file pass to a copy of it, if one is left."""
    first_tracks = {file.first_track for file in present if file.track_count}
    copies = {file.content: file for file in present}
    own, inherited = {}, {}
    for number, species in names.items():
        file = files.file_of_track(store, number)
        assert file
        if file.first_track in first_tracks:
            own[number] = species
        elif file.content in copies:
            inherited[number - file.first_track + copies[file.content].first_track] = species
    return inherited | own


def _find_table(
    store: Store, given: GivenTables, kind: str
) -> tuple[bytes, str, dict[str, str]] | None:
    """The table in force: its content, its name for messages, and today's name of each file."""
    table = given[kind] if kind in given else decisions.read_table(store, kind)
    if not table:
        return None
    source = str(table.path)
    if kind not in given:
        log.info("Using the remembered --%s=%s. --%s=%s clears it.", kind, source, kind, CLEAR)
        source += f" (as remembered; give it again, or clear it with --{kind}={CLEAR})"
    return table.content, source, decisions.current_names(store, table)


def _renamed(deployment: Deployment, names: Mapping[str, str]) -> Deployment:
    """The deployment with other names for its files. One that is called after a file follows it."""
    renamed = tuple(names.get(name, name) for name in deployment.files)
    name = renamed[0] if deployment.name == deployment.files[0] else deployment.name
    return dataclasses.replace(deployment, name=name, files=renamed)


def load(store: Store, given: GivenTables, present: Collection[files.SurveyFile]) -> UserTables:
    """What the tables say: those that are `given`, and the remembered ones of the other kinds."""
    deployments: list[Deployment] = []
    if found := _find_table(store, given, "deployments"):
        deployments = [_renamed(one, found[2]) for one in parse_deployments(*found)]

    manual = []
    if found := _find_table(store, given, "manual"):
        now = found[2]
        then = {new: old for old, new in now.items()}
        for count in parse_manual(*found, [_renamed(one, then) for one in deployments]):
            name = now.get(count.sample.name, count.sample.name)
            renamed = tuple(now.get(file, file) for file in count.sample.files)
            manual.append(count._replace(sample=count.sample._replace(name=name, files=renamed)))

    names, table_names = decisions.read_names(store), None
    if "names" in given:
        table_names = _parse_names(store, given["names"]) if given["names"] else {}
        replaced = decisions.read_names(store, decisions.FROM_TABLE)
        names = {n: name for n, name in names.items() if n not in replaced} | table_names
    elif names:
        log.info("Using %d remembered names. --names=%s clears them.", len(names), CLEAR)
    names = _of_present_files(store, names, present)
    return UserTables(deployments, manual, names, given, table_names)
