from pathlib import Path

import pytest

from fishjax.errors import InputError
from fishjax.survey.deployments import add_metadata, add_periods, parse_deployments, right_cameras

GOPRO = [f"reef/GX0{chapter}004{drop}.MP4" for chapter in (1, 2, 3) for drop in (2, 3)]
FILES = [*GOPRO, "2023/reef/GX010042.MP4", "2023/old/a.mp4", "bay/b [1].mp4", "bay/deep/c.mp4"]
PERIOD = "OpCode\tPeriod\tFilenameStart\tFrameStart\tTimeStart\tFilenameEnd\tFrameEnd\tHasEnd\n"


def parse(text, files=FILES):
    return parse_deployments(text.encode(), "plan.csv", files)


def periods(*rows):
    lines = (f"{code}\t1\t{a}\t{i}\t9.5\t{b}\t{j}\t1\n" for code, a, i, b, j in rows)
    return PERIOD + "".join(lines)


@pytest.mark.parametrize(
    ("stated", "files"),
    [
        ("reef/GX*0042.MP4", GOPRO[::2]),
        (r".\REEF\gx*0042.mp4", GOPRO[::2]),
        ("GX*0043.MP4", GOPRO[1::2]),
        ("reef/*", GOPRO[::2] + GOPRO[1::2]),
        ("bay/*.mp4", ["bay/b [1].mp4"]),
        ("c.mp4|B [1].mp4", ["bay/deep/c.mp4", "bay/b [1].mp4"]),
    ],
)
def test_a_path_starts_at_the_top_and_a_star_stays_in_its_folder(stated, files):
    assert parse(f"files\n{stated}")[0].files == tuple(files)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("files\nold/*.mp4", "There is 2023/old/a.mp4"),
        ("files\nGX*0042.MP4", "could be reef/GX010042.MP4 or 2023/reef/"),
        ("files\n.", "there is no file"),
        ('files,start\na.mp4,"1,250"', "ambiguous"),
        ("files,exclude\na.mp4,yes", "'exclude' looks like a time or a region"),
        ("files,Anfang\na.mp4,0:01:30", "'anfang' looks like"),
        ("files,bait\na.mp4,0 0 40 60", "'bait' looks like"),
        *(
            (f"files,{column}\na.mp4,12", "looks like a time or a region")
            for column in ("begin", "Stop", "FrameEnd", "From (s)", "t0", "duration", "ROI", "w")
        ),
        (periods(("A", "a.mp4", 9, "a.mp4", 3)), "ends before it starts"),
        (periods(("A", "a.mp4", 9, "a.mp4", 0)).replace("\t1\n", "\t0\n"), "has no end"),
        (periods(("A", "a.mp4", 1, "a.mp4", 9)).replace("FilenameStart", "files"), "looks like"),
    ],
)
def test_what_could_be_misread_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text)


def test_other_columns_stay_with_their_deployment():
    columns = {
        "depth_min": "12.5",
        "region": "North",
        "date_time": "14/03/2023 23:36",
        "note_time": "10:03:00",
        "distance_to_reef": "40",
        "stop": "",
    }
    (deployment,) = parse(f"files,start,{','.join(columns)}\na.mp4,5,{','.join(columns.values())}")
    assert (deployment.start, deployment.metadata.columns) == (
        5,
        columns | {"date_time": "2023-03-14T23:36:00"},
    )


@pytest.mark.parametrize(
    ("chapters", "others"),
    [
        (
            ["L_0009.MP4", "L_0010.MP4", "L_0011.MP4"],
            ["L_0008.MP4", "L_0010_copy.MP4", "R_0010.MP4"],
        ),
        (GOPRO[::2], GOPRO[1::2]),
        (["GOPR0042.MP4", "GP010042.MP4", "GP020042.MP4"], ["GOPR0043.MP4"]),
        ([f"7/0000{n}.MTS" for n in range(3)], [f"8/0000{n}.MTS" for n in range(3)]),
    ],
)
def test_a_period_covers_the_chapters_between_its_ends(chapters, others):
    first, middle, last = chapters
    table = periods(("7", first.split("/")[-1], 27, last.split("/")[-1], 18))
    (deployment,) = parse(table, sorted(chapters + others))
    assert (deployment.name, deployment.files) == ("7", tuple(chapters))
    frames = (first, 26), (first, 27), (middle, 0), (middle, 999), (last, 18), (last, 19)
    assert [deployment.includes(*frame, 0) for frame in frames] == [0, 1, 1, 1, 1, 0]
    with pytest.raises(InputError, match="not all under --data"):
        parse(table, [first, last, *(name for name in others if "MTS" not in name)])


def test_the_gap_between_two_periods_does_not_count():
    (deployment,) = parse(periods(("A", "a.mp4", 0, "a.mp4", 9), ("A", "a.mp4", 20, "a.mp4", 29)))
    assert [deployment.includes("2023/old/a.mp4", n, 0) for n in (5, 15, 25, 35)] == [1, 0, 1, 0]


def test_metadata_finds_its_files_by_opcode(caplog):
    files = ["1/L_02.MP4", "1/L_10.MP4", "1/R_07.MP4", "1_2.mp4", "12_a.mp4", "other.mp4"]
    table = "Sample,Date,Time,Lat\n1,20230304,10:03:00,34 30 S\n1_2,,,\n12,,,\n13,,,\n"
    rig, second, third = parse_deployments(table.encode(), "x/reef_Metadata.csv", files)
    assert (rig.files, rig.right_files(files)) == (tuple(files[:2]), [files[2]])
    assert (second.files, third.files) == (("1_2.mp4",), ("12_a.mp4",))
    assert rig.metadata.standard == {
        "sample": "1",
        "date_time": "2023-03-04T10:03:00",
        "latitude_dd": "-34.5",
        "campaignid": "reef",
    }
    assert "no footage is under --data for 13" in caplog.text


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["1/a/GX010042.MP4", "1/b/GX010077.MP4"], "chapters of one camera"),
        (["1_cam1.mp4", "1_cam2.mp4"], "chapters of one camera"),
        (["2.mp4"], "no footage under --data for '1'"),
    ],
)
def test_an_opcode_that_is_not_clearly_one_camera_is_refused(files, cause):
    with pytest.raises(InputError, match=cause):
        parse("opcode,depth\n1,5", files)


def test_a_row_may_give_a_stereo_rig():
    table = b"files,right,calibration,right_offset\na.mp4,c.mp4,cal\\1.txt,-0.5"
    (rig,) = parse_deployments(table, "trip/plan.csv", FILES)
    assert (rig.calibration, rig.right_offset) == (Path("trip/cal/1.txt"), -0.5)
    assert right_cameras([rig], FILES) == {"bay/deep/c.mp4"} and not right_cameras([rig], GOPRO)


def test_movie_sequences_periods_and_metadata_make_one_deployment():
    files = ["L8.MP4", "L9.MP4", "R3.MP4"]
    rows = (f"7\t{int(name[0] == 'R')}\t{name}\t900\t25" for name in files)
    found = parse("OpCode\tCamera\tFilename\tFrames\tRate\n" + "\n".join(rows), files)
    found = add_periods(found, periods(("7", "L9.MP4", 5, "L9.MP4", 50)).encode(), "p.txt")
    (rig,) = add_metadata(found, b"opcode,depth,soak_time\n6,1,60\n7,12 m,60", "m.csv")
    assert (rig.files, rig.right, rig.periods) == (tuple(files[:2]), "R3.MP4", (((1, 5), (1, 50)),))
    assert rig.metadata.standard["depth_m"] == "12"
    with pytest.raises(InputError, match="no row for '7'"):
        add_metadata(found, b"opcode,depth\n6,1", "m.csv")
