import numpy as np
import pytest

from fishjax.errors import InputError
from fishjax.survey.deployments import parse_deployments
from fishjax.survey.manual import FileCounts, compare, parse_manual

FRAMES = np.array([0, 5, 10])
COUNTS = {
    "a1.mp4": FileCounts(
        FRAMES, FRAMES / 25, {"Gadus morhua": np.array([1, 2, 0]), "fish": np.array([0, 1, 1])}
    ),
    "a2.mp4": FileCounts(
        FRAMES, FRAMES / 25, {"Gadus morhua": np.array([0, 0, 5]), "eel": np.array([0, 1, 2])}, 0.6
    ),
}
LABELS = "fish", "Gadus morhua", "eel"
POINTS = """OpCode	Filename	Frame	Time	ImageCol	Family	Genus	Species	Number	Comment
A	a2.mp4	9	0.4	20	Gadidae	Gadus	morhua	1
A	a2.mp4	9	0.4	50	Gadidae	Gadus	morhua	3
A	a2.mp4	9	0.4	70	Labridae	Coris	julis	2
A	a2.mp4	9	0.4	90					squid
A	a2.mp4	900	0.9	20	Gadidae	Gadus	morhua	1	after the period
"""


def compared(text, plan="files,deployment\na*.mp4,A", labels=LABELS, counts=COUNTS):
    deployments = parse_deployments(plan.encode(), "plan.csv", COUNTS)
    manual = parse_manual(text.encode(), "mine.csv", COUNTS, deployments)
    return [row[:5] for row in compare(manual, counts, labels)]


def test_a_chapter_is_compared_with_that_chapter_and_a_deployment_with_all_of_its_own():
    assert compared("file,maxn\na1.mp4,3\nA,6") == [
        ("a1.mp4", "", None, 3, 3),
        ("A", "", None, 6, 7),
    ]
    assert compared("deployment,time_s,count\nA,0.8,1") == [("A", "", 5, 1, 1)]
    assert compared("file,time_s,count\na2.mp4,0.4,1") == [("a2.mp4", "", 10, 1, 7)]


def test_a_deployment_with_no_name_is_not_confused_with_its_first_chapter():
    for text, ours in (
        ("file,maxn\na1.mp4,1", 3),
        ("file,maxn\na*.mp4,1", 7),
        ("deployment,maxn\na1.mp4,1", 7),
    ):
        assert compared(text, "files\na*.mp4")[0][-1] == ours


def test_a_species_that_only_one_side_found_is_compared_with_0():
    assert compared("opcode,genus,species,count\nA,gadus,morhua,4\nA,Coris,julis,1") == [
        ("A", "Gadus morhua", None, 4, 5),
        ("A", "Coris julis", None, 1, 0),
        ("A", "eel", None, 0, 2),
    ]


def test_points_are_summed_for_each_frame(caplog):
    assert [row[1:] for row in compared(POINTS)] == [
        ("Gadus morhua", 10, 4, 5),
        ("Coris julis", 10, 2, 0),
        ("eel", 10, 0, 2),
    ]
    assert "line 5: the point has no species" in caplog.text
    assert "line 6: that moment of a2.mp4 was not counted" in caplog.text
    renamed = POINTS.replace("Filename", "file").replace("Number", "count")
    for table in (POINTS, renamed):
        assert compared(table, labels=["fish"]) == [("a2.mp4", "", 10, 6, 7)]


def test_a_species_that_is_marked_in_other_frames_is_not_taken_to_be_absent():
    points = POINTS + "A\ta2.mp4\t5\t0.2\t9\t\t\teel\t1\n"
    assert [row[2:] for row in compared(points) if row[1] == "eel"] == [(5, 1, 1)]


def test_a_point_with_no_species_is_one_unnamed_fish():
    points = POINTS.replace("Labridae\tCoris\tjulis", "\t\t")
    assert ("a2.mp4", "fish", 10, 2, 0) in compared(points)
    assert compared(points, labels=["fish"]) == [("a2.mp4", "", 10, 6, 7)]


def test_a_deployment_with_a_failed_file_is_left_out():
    assert compared("file,maxn\nA,6", counts={"a1.mp4": COUNTS["a1.mp4"]}) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,frame,count\nA,5,1", "A has several files"),
        ("file,deployment,maxn\na2.mp4,A,1", "MaxN of a2.mp4 or of A"),
        ("deployment,maxn\nB,1", "no deployment called 'B'"),
        ("file,frame,count\na1.mp4,5,1\na1.mp4,5,1", "line 3 counts the same fish as"),
        ("file,label,maxn\nA,Gadus morua,1", "no label 'Gadus morua'"),
    ],
)
def test_an_ambiguous_count_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        compared(text)


def test_measured_fish_are_added_up_over_their_frames(caplog):
    header = "OpCode\tFilenameLeft\tFrameLeft\tLength\tGenus\tSpecies\tNumber\n"
    places = ("A", "a2.mp4", 3), ("A", "a2.mp4", 40), ("B", "elsewhere.mp4", 3)
    rows = (f"{code}\t{file}\t{frame}\t310.5\tGadus\tmorhua\t2\n" for code, file, frame in places)
    assert compared(header + "".join(rows))[0] == ("A", "Gadus morhua", None, 4, 5)
    assert "no footage is under --data for B" in caplog.text


def test_a_verified_maxn_is_the_one_that_is_compared():
    counts = {name: own._replace(verified={"Gadus morhua": 2}) for name, own in COUNTS.items()}
    assert compared("file,label,maxn\nA,Gadus morhua,2", counts=counts)[0][-1] == 2
