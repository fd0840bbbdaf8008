"""The tables under publish/. In a.mp4, track 1 is always in view, and track 2 from 1 to 2 s."""

import csv
import json
from xml.etree import ElementTree

import numpy as np
import pytest

from fishjax.survey import recount
from fishjax.survey.stereo.lengths import FishLength, Lengths
from tests.helpers import run, table
from tests.survey.scenes import ODD, labels

POINTS = "OpCode\tFilename\tFrame\tImageCol\tImageRow\tFamily\tGenus\tSpecies\tCode\tNumber\n"
COD, WRASSE = "Gadidae\tGadus\tmorhua\t71", "Labridae\t\t\t"
SPECIES = "family,genus,species,code,name,AphiaID\nGadidae,Gadus,morhua,71,cod,126436\n"


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


def cells(path, *columns):
    with path.open(newline="", encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t" if path.suffix == ".txt" else ",")
        return [tuple(row[column] for column in columns) for row in rows]


def test_metadata_and_species_reach_every_table(survey, out, write, caplog):
    metadata = (
        "Opcode;Latitude;Longitude;Date;Time;Depth;Status;label;start\n"
        "a;34°30'S;114,5;14/03/2023;9:05+08:00;12 m;fished;=1+1;0,4\nstill;;;;;;;;\n"
    )
    given = {
        "deployments": write("reef_Metadata.csv", metadata),
        "species": write("list.csv", SPECIES),
        "names": write("names.csv", "track,species\n1,cod\n2,Gadus morhua\n3,Gadus morua\n"),
    }
    assert survey(**given) == 0
    for path in given.values():
        path.unlink()
    folder = out / "publish"
    (folder / "maxn_matrix.csv").write_text("mine")
    assert survey() == 0
    assert (out / "edited/publish/maxn_matrix.csv").read_text() == "mine"
    assert "'Gadus morua' is not in the species list. Is it Gadus morhua?" in caplog.text

    rows = {row["label"]: row for row in table(out / "maxn.csv") if row["deployment"] == "a"}
    carried = [rows["cod"][x] for x in ("latitude", "date", "depth", "deployment_label")]
    assert carried == ["-34.5", "2023-03-14", "12 m", "'=1+1"]
    arrivals = [rows[label]["first_arrival_s"] for label in ("cod", "Gadus morhua", "fish")]
    assert arrivals == ["0.0004", "0.601", ""]

    first = table(folder / "globalarchive/reef_metadata.csv")[0]
    assert list(first.values())[:12] == [
        *("reef", "a", "a", "-34.5", "114.5", "2023-03-14T09:05:00+08:00", "", ""),
        *("Fished", "12", "Yes", "No"),
    ]
    assert first["observer_count"].startswith("fishjax")
    counts = cells(folder / "globalarchive/reef_count.csv", "opcode", "family", "species", "count")
    assert counts == [
        ("a", "Gadidae", "morhua", "2"),  # Its two names are in one frame.
        ("still", "Gadidae", "morua", "1"),
        ("still", "Unknown", "spp", "1"),
    ]
    matrix = cells(folder / "maxn_matrix.csv", "deployment", "Gadus morhua", "fish")
    assert matrix == [("a", "2", "0"), ("still", "0", "1")]
    assert f"in no deployment, so are not published: {ODD}" in caplog.text
    assert cells(folder / "deployments.csv", "deployment") == [row[:1] for row in matrix]

    event = table(folder / "darwin_core/event.csv")[0]
    assert (event["eventID"], event["decimalLatitude"]) == ("reef:a", "-34.5")
    assert json.loads(event["dynamicProperties"])["status"] == "Fished"
    occurrences = table(folder / "darwin_core/occurrence.csv")
    status = {x["scientificName"]: x["identificationVerificationStatus"] for x in occurrences}
    assert status == {
        "Gadus morhua": "ValidatedByHuman",
        "Gadus morua": "ValidatedByHuman",
        "Animalia": "PredictedByMachine",
    }
    assert occurrences[0]["scientificNameID"].endswith("taxname:126436")
    assert "not verified" in occurrences[0]["occurrenceRemarks"]
    fields = ElementTree.parse(folder / "darwin_core/meta.xml").findall("{*}extension/{*}field")
    assert [field.get("term").rpartition("/")[2] for field in fields] == list(occurrences[0])

    page = (out / "report.html").read_text("utf-8")
    assert "Give a latitude, in a column latitude_dd" in page
    assert "4 tracks (named by a person: 3; left without a species: 1)" in page

    # CheckEM's method gets the same MaxN from our Points.
    again = out.parent / "again"
    points = folder / "eventmeasure/reef_Points.txt"
    assert run(stage="convert", points=points, workdir=again) == 0
    name = "publish/globalarchive/reef_count.csv"
    assert sorted(map(str, table(again / name))) == sorted(map(str, table(out / name)))
    assert run(stage="convert", points=points, workdir=out) == 1


def test_points_name_tracks_and_are_compared_at_every_threshold(survey, out, write, caplog):
    rows = (
        f"A\ta.mp4\t33\t56\t18\t{COD}\t1",  # On the snout, between two sampled frames.
        f"A\ta.mp4\t33\t98\t66\t{WRASSE}\t1",
        f"A\ta.mp4\t33\t150\t5\t{COD}\t1",
        f"S\tstill.png\t0\t20\t15\t{COD}\t1",
        f"S\tstill.png\t0\t22\t15\t{WRASSE}\t1",
        f"Z\tother.mp4\t3\t22\t15\t{COD}\t1",
    )
    points = write("reef_Points.txt", POINTS + "\n".join(rows))
    assert survey(names=points, manual=points) == 0
    assert labels(out) == {1: "Gadus morhua", 2: "Labridae", 3: "fish", 4: "fish"}
    assert "4 points name no track. 1 are in other videos" in caplog.text
    counts = cells(out / "publish/globalarchive/survey_count.csv", "family", "genus", "species")
    assert counts[:2] == [("Gadidae", "Gadus", "morhua"), ("Labridae", "Unknown", "spp")]
    page = " ".join((out / "report.html").read_text("utf-8").split())
    assert "the comparison is not independent" in page
    number = '<td class="number">'
    assert f"<td>2 to 4{number}1{number}1.00 {number}-1.00" in page
    assert f"<td>0.5{number}4{number}0.75 {number}-0.75" in page
    assert f"<td>0.6{number}4{number}1.00 {number}-1.00" in page  # The fainter fish is lost.


def test_only_the_lengths_of_a_maxn_frame_are_published(survey, out, write, monkeypatch):
    def read_lengths(_, files):
        pixels, points = np.array([[1.0, 2], [3, 4]]), np.array([[0.0, 30, 900], [200, 50, 1100]])
        fish = FishLength(
            *(next(iter(files)), 6, 0.2, 1, "fish", (1, 2, 3, 4), "right/b.mp4", 8),
            *(pixels, pixels + 10, points, 283.6, 1005.8, 25.0, 2.5, 3, "model"),
        )
        return Lengths([fish, fish._replace(track=2, length_mm=150.0)], [])

    monkeypatch.setattr(recount, "read_lengths", read_lengths)
    # Track 2 is hidden, as a fish that is seen only at another time would be.
    assert survey(deployments=write("plan.csv", "files,deployment,end\na.mp4,A,0.9")) == 0
    folder = out / "publish"
    lengths = cells(folder / "globalarchive/survey_length.csv", "opcode", "length_mm", "rms")
    assert lengths == [("A", "283.6", "25.0")]
    measured = cells(folder / "globalarchive/survey_metadata.csv", "successful_length")
    assert measured == [("Yes",), ("No",), ("No",)]
    exported = folder / "eventmeasure/survey_Lengths.txt"
    assert cells(exported, "FilenameRight", "MidX", "MidY", "MidZ") == [
        ("b.mp4", "100.00000", "-40.00000", "-1000.00000")
    ]
    assert cells(folder / "eventmeasure/survey_ImagePtPair.txt", "Lx", "Ry")[1] == (
        ("3.00000", "14.00000")
    )
    page = (out / "report.html").read_text("utf-8")
    assert "280 to 290 mm: 1" in page and "Lengths over CheckEM" in page


def test_points_give_checkems_maxn(out, write):
    rows = (
        f"1\ta.mp4\t5\t1\t1\t{COD}\t1",
        f"1\ta.mp4\t5\t2\t2\t{COD.lower()}\t2",
        f"1\tb.mp4\t5\t1\t1\t{COD}\t2",  # The same frame number in another chapter.
        f"1\tb.mp4\t5\t1\t1\t{WRASSE}\t1",
        "1\tb.mp4\t5\t1\t1\tScaridae\tUnknown\tspp\t\t4",
        "1\tb.mp4\t5\t1\t1\t\t\t\t\t",
        f"3\tc.mp4\t5\t1\t1\t{COD}\t9",
    )
    points = write("trip_Points.txt", POINTS + "\n".join(rows))
    metadata = write("m.csv", "sample,successful_count\n1,Yes\n2,Yes\n3,No\n")
    assert run(stage="convert", points=points, metadata=metadata, workdir=out) == 0
    assert (out / "publish/maxn_matrix.csv").read_text().splitlines() == [
        "deployment,Gadus morhua,Labridae,Scaridae",
        "1,3,1,4",
        "2,0,0,0",
    ]
    ranks = cells(out / "publish/darwin_core/occurrence.csv", "scientificName", "taxonRank")
    assert ranks == [("Gadus morhua", "species"), ("Labridae", "family"), ("Scaridae", "family")]


def test_what_a_person_verified_is_marked(survey, out, write):
    assert survey(names=write("names.csv", "track,species\n1,Gadus morhua\n2,Gadus morhua\n")) == 0
    rows = (
        "action,file,frame,x,y,w,h,species,author",
        "add,a.mp4,36,10,70,20,10,Gadus morhua,reviewer",
        "verify,a.mp4,36,,,,,Gadus morhua,reviewer",
        f'verify,"{ODD}",0,,,,,Gadus morhua,reviewer',
    )
    assert run(stage="edit", edits=write("edits.csv", "\n".join(rows)), workdir=out) == 0
    folder = out / "publish"
    columns = "occurrenceStatus", "individualCount", "identifiedBy", "occurrenceRemarks"
    assert cells(folder / "darwin_core/occurrence.csv", *columns) == [
        ("present", "3", "reviewer", "MaxN verified by reviewer."),
        ("absent", "0", "reviewer", "MaxN verified by reviewer."),
        ("present", "2", "", "MaxN counted by a machine, and not verified."),
    ]
    assert cells(folder / "globalarchive/survey_count.csv", "count") == [("3",), ("2",)]
    points = cells(folder / "eventmeasure/survey_Points.txt", "Frame", "Comment")
    assert points.count(("36", "verified by reviewer")) == 3
    methods = (folder / "methods.txt").read_text()
    assert "A person verified 2 of 3 MaxN values, and changed 1 of them." in methods
