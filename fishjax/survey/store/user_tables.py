"""The user's own tables, which a survey remembers until they are replaced or cleared."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from fishjax.errors import InputError
from fishjax.formats.eventmeasure import LENGTHS_HEADER, POINTS_HEADER
from fishjax.formats.species_list import SpeciesList, Taxon, parse_species_list, read_taxon
from fishjax.media.files import read_limited
from fishjax.media.user_tables import Row, parse_table
from fishjax.progress import log
from fishjax.survey import naming
from fishjax.survey.deployments import Deployment, add_metadata, add_periods, parse_deployments
from fishjax.survey.manual import ManualCount, parse_manual
from fishjax.survey.store import decisions, edits, files, results
from fishjax.survey.store.database import Store
from fishjax.survey.store.decisions import UserTable
from fishjax.survey.store.outputs import is_own_output
from fishjax.survey.store.point_names import names_from_points

CLEAR = "none"  # `--names=none` forgets the remembered table.

# The first of these tables that is given makes the deployments, and the others add to them.
_DEPLOYMENT_KINDS = "deployments", "periods", "metadata"

# By kind, which is the name of its flag, each table that this run replaces. None clears one.
type GivenTables = dict[str, UserTable | None]


@dataclasses.dataclass(frozen=True)
class UserTables:
    """What the given and the remembered tables say, with the names that the files have today.

    Attributes:
        names: how a newly given table of names differs from the last one.
        annotated_taxa: those that the names and the manual counts give with their families.
        manual_gave_names: whether one table is both the manual counts and the names.
    """

    deployments: list[Deployment] = dataclasses.field(default_factory=list)
    manual: list[ManualCount] = dataclasses.field(default_factory=list)
    names: edits.TableNames = dataclasses.field(default_factory=edits.TableNames)
    given: GivenTables = dataclasses.field(default_factory=dict)
    species: SpeciesList = dataclasses.field(default_factory=SpeciesList)
    annotated_taxa: list[Taxon] = dataclasses.field(default_factory=list)
    manual_gave_names: bool = False

    def remember(self, store: Store) -> None:
        """Saves the given tables in place of the remembered ones."""
        with store.transaction():
            for kind, table in self.given.items():
                decisions.save_table(store, kind, table)
            self.names.save(store)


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
    if not has_others and all(
        kind in given or not decisions.read_table(store, kind) for kind in _DEPLOYMENT_KINDS
    ):
        _check_early(given, names)
    if table := given.get("species"):
        parse_species_list(table.content, str(table.path))
    return given


def _deployments(
    find: Callable[[str], tuple[bytes, str, dict[str, str]] | None],
) -> list[Deployment]:
    """The deployments, from the tables that `find` gives by kind as `_find_table` does."""
    deployments: list[Deployment] = []
    for kind in _DEPLOYMENT_KINDS:
        if not (found := find(kind)):
            continue
        content, source, now = found
        if not deployments:
            deployments = [_renamed(one, now) for one in parse_deployments(*found)]
        elif kind == "metadata":
            deployments = add_metadata(deployments, content, source)
        else:
            then = {new: old for old, new in now.items()}
            limited = add_periods([_renamed(one, then) for one in deployments], content, source)
            deployments = [_renamed(one, now) for one in limited]
    return deployments


def read_deployments(store: Store, given: GivenTables, names: Collection[str]) -> list[Deployment]:
    """The deployments before any file is processed, when the footage has these `names`."""

    def find(kind: str) -> tuple[bytes, str, dict[str, str]] | None:
        if not (table := given[kind] if kind in given else decisions.read_table(store, kind)):
            return None
        known = decisions.current_names(store, table)
        added = {name: name for name in set(names) - set(known.values())}
        return table.content, str(table.path), added | known

    return _deployments(find)


def _check_early(given: GivenTables, names: Collection[str]) -> None:
    """Raises `InputError` for a table that does not fit files of these names, before any work."""
    same = {name: name for name in names}
    tables = {kind: (one.content, str(one.path), same) for kind, one in given.items() if one}
    deployments = _deployments(tables.get)
    if table := given.get("manual"):
        parse_manual(table.content, str(table.path), names, deployments)
    if table := given.get("names"):
        _name_rows(table)


def _name_rows(table: UserTable) -> list[Row]:
    headers = ("track", "species"), ("track", "label"), POINTS_HEADER, LENGTHS_HEADER
    rows = parse_table(table.content, table.path, *headers)
    if rows and "filenameleft" in rows[0].cells:
        raise InputError(
            f"{table.path} does not say where its fish are in the picture, so it cannot name "
            "tracks. Give the Points table, which has the same fish."
        )
    return rows


def _in_force(store: Store, given: GivenTables, kind: str) -> UserTable | None:
    return given[kind] if kind in given else decisions.read_table(store, kind)


def _annotated_taxa(tables: Collection[UserTable]) -> list[Taxon]:
    taxa: dict[Taxon, None] = {}
    for table in tables:
        with contextlib.suppress(InputError):  # The table has no such columns.
            rows = parse_table(table.content, table.path, ("family", "genus", "species"))
            taxa |= dict.fromkeys(map(read_taxon, rows))
    return list(taxa)


def _typed_label(store: Store, row: Row, file: files.SurveyFile | None) -> str:
    """The label in a row of `tracks.csv`, if a person gave it, now or before."""
    label = naming.clean_name(row.text("label"))
    if row.text("named_by") == "likeness":
        return "" if label == row.text("suggestion") else label
    if row.text("named_by") == "model":
        track = row.whole("track")
        index = file and results.read_track_class(store, file.content, track - file.first_track)
        return "" if label == store.get("classes")[index or 0] else label
    return label


def _parse_names(store: Store, table: UserTable) -> dict[int, str]:
    """The names in a `track,species` table or in an edited `tracks.csv`, checked to be ours."""
    rows = _name_rows(table)
    columns = rows[0].cells if rows else {}
    if "imagecol" in columns:
        return names_from_points(store, rows, files.read_files(store), str(table.path))
    names = naming.parse_names(table.content, str(table.path)) if "species" in columns else {}
    listed = set()
    for row in (row for row in rows if row.text("species") or row.text("label")):
        number = row.whole("track")
        listed.add(number)
        file = files.file_of_track(store, number)
        key = row.text("survey_key")
        is_known = file or edits.name_edit(store, number, "")
        if key and (not is_known or (file and key != decisions.survey_key(store, file))):
            raise InputError(
                f"{table.path} was saved from another survey, in which track {number} is another "
                "fish. Give it with the --workdir whose report it came from."
            )
        if not is_known:
            raise InputError(f"{row.where} names track {number}, which this survey does not have.")
        if label := _typed_label(store, row, file):
            names.setdefault(number, label)
    if "named_by" not in columns:
        return names
    # tracks.csv lists only the tracks that count, so it says nothing of the others.
    before = edits.read_table_names(store)
    return {n: e.species for n, e in before.items() if e.species and n not in listed} | names


def _changed_names(store: Store, given: GivenTables) -> edits.TableNames:
    if "names" not in given:
        if count := len(edits.read_table_names(store)):
            log.info("Using %d remembered names. --names=%s clears them.", count, CLEAR)
        return edits.TableNames()
    table, before = given["names"], decisions.read_table(store, "names")
    is_same = table and before and table.content == before.content
    # Track numbers may be an old model's. Points are places, and may lie in newly added files.
    if table and is_same and any("track" in row.cells for row in _name_rows(table)):
        return edits.TableNames()
    return edits.compare_names(store, _parse_names(store, table) if table else {})


def _find_table(
    store: Store, given: GivenTables, kind: str
) -> tuple[bytes, str, dict[str, str]] | None:
    """The table in force: its content, its name for messages, and today's name of each file."""
    table = _in_force(store, given, kind)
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
    right = "|".join(names.get(part, part) for part in deployment.right.split("|"))
    return dataclasses.replace(deployment, name=name, files=renamed, right=right)


def load(store: Store, given: GivenTables) -> UserTables:
    """What the tables say: those that are `given`, and the remembered ones of the other kinds."""
    deployments = _deployments(lambda kind: _find_table(store, given, kind))
    species = SpeciesList()
    if found := _find_table(store, given, "species"):
        species = parse_species_list(*found[:2])

    manual = []
    if found := _find_table(store, given, "manual"):
        now = found[2]
        then = {new: old for old, new in now.items()}
        for count in parse_manual(*found, [_renamed(one, then) for one in deployments]):
            name = now.get(count.sample.name, count.sample.name)
            renamed = tuple(now.get(file, file) for file in count.sample.files)
            manual.append(count._replace(sample=count.sample._replace(name=name, files=renamed)))

    names = _changed_names(store, given)
    annotated = [table for kind in ("names", "manual") if (table := _in_force(store, given, kind))]
    is_one_table = len({table.content for table in annotated}) < len(annotated)
    taxa = _annotated_taxa(annotated)
    return UserTables(deployments, manual, names, given, species, taxa, is_one_table)
