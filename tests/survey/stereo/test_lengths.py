import numpy as np
import pytest

from fishjax.media import images
from fishjax.survey.stereo import footage, measuring
from fishjax.survey.stereo.lengths import agreeing
from fishjax.survey.stereo.matching import UnmeasurableError
from fishjax.survey.stereo.pairing import pair_names
from fishjax.survey.stereo.rectification import Rectifier
from fishjax.survey.stereo.synchronisation import best_lag
from tests.helpers import record, table
from tests.survey.stereo.conftest import NEAR
from tests.survey.stereo.scenes import RIG, SIZE, STANDARD, Fish, render

RECTIFIER = Rectifier(RIG, (SIZE, SIZE))


def find_points(left, right=None):
    """The points of the first fish of `left`, with other fish in the right view if given."""
    cards = left, left if right is None else right
    views = [RECTIFIER.rectify(side, render(side, cards[side])) for side in (0, 1)]
    return measuring.find_points(RECTIFIER, *views, left[0].outline())


def lengths(tmp_path, column="length_mm"):
    return sorted(float(row[column]) for row in table(tmp_path / "out/lengths.csv"))


@pytest.mark.parametrize("turn", [(0, 0, 0), (10, 30, 25), (0, 155, -40), (0, 0, 85)])
def test_the_snout_and_the_fork_are_found_in_both_views(turn):
    fish = Fish(320, (180, 30, 1400), turn)
    ends = find_points([fish])[:, [0, 2]]
    assert np.abs(ends - [fish.ends(0), fish.ends(1)]).max() < 2.5
    assert RIG.measure(*ends).length_mm == pytest.approx(320, rel=0.02)


def test_a_doubtful_fish_gets_the_reason_in_place_of_a_length():
    def fish(x=300, **options):
        return Fish(300, (x, 0, 1500), **options)

    cases = {
        "not found in the right view": ([fish()], []),
        "cannot be told": ([fish(), fish(-50)],),
        "not side-on": ([fish(turn=(0, 62, 0))],),
        "not straight": ([fish(bend=0.7)],),
        "edge of the right picture": ([fish(-790)],),
    }
    for reason, cards in cases.items():
        with pytest.raises(UnmeasurableError, match=reason):
            find_points(*cards)


def test_the_mean_leaves_out_odd_frames_and_needs_most_to_agree():
    assert agreeing(np.array([200, 150, 204, 198, 310])).tolist() == [0, 2, 3]
    assert not len(agreeing(np.array([150, 200])))


def test_files_pair_by_name():
    left = "d1/Left_01.MP4", "d1/7.jpg", "d2_L.mp4", "LEFT/x.mp4", "lone.mp4"
    right = "d1/Right_01.mp4", "d1/7.png", "d2_R.mp4", "RIGHT/x.mp4", "d1/7.mp4"
    assert pair_names(left, right) == dict(zip(left[:4], right, strict=False))
    assert pair_names(["MAH00355.MP4"], ["MAH00344.MP4"]) == {"MAH00355.MP4": "MAH00344.MP4"}


def test_a_lag_is_found_in_noise_and_never_in_unrelated_motion():
    rng = np.random.default_rng(0)
    motion, other = (rng.random((700, 32)) * (rng.random((700, 1)) < 0.1) for _ in range(2))
    noisy = motion + 0.2 * rng.random(motion.shape)
    assert best_lag(motion[200:], noisy[:600], 30) == 200
    assert best_lag(motion, noisy[31:], 30) == -31
    assert best_lag(motion, other, 30) is None
    assert best_lag(motion * 0, other * 0, 30) is None


def test_lengths_follow_a_recount_that_reads_no_picture(stereo_survey, tmp_path, monkeypatch):
    assert stereo_survey() == 0
    assert lengths(tmp_path) == pytest.approx([300, 380], rel=0.025)
    assert lengths(tmp_path, "range_mm") == pytest.approx([1306, 1925], rel=0.01)
    (unmeasured,) = table(tmp_path / "out/unmeasured.csv")
    assert unmeasured["reason"] == "cut by the edge of the picture"

    monkeypatch.setattr(footage, "read_moments", None)
    near = min(table(tmp_path / "out/lengths.csv"), key=lambda row: float(row["length_mm"]))
    (tmp_path / "names.csv").write_text(f"track,species\n{near['track']},bream\n")
    settings = "model.threshold=0.7", "stereo.length=standard"
    assert stereo_survey(*settings, names=tmp_path / "names.csv") == 0
    (row,) = table(tmp_path / "out/lengths.csv")
    assert (row["label"], row["fork_length_mm"]) == ("bream", near["length_mm"])
    assert float(row["length_mm"]) == pytest.approx(300 * STANDARD, rel=0.04)

    assert stereo_survey(right=None, calibration=None) == 0
    assert len(lengths(tmp_path)) == 2
    assert stereo_survey(right="none", calibration=None) == 0
    assert not (tmp_path / "out/lengths.csv").exists()


def test_the_right_camera_is_never_a_sample(stereo_survey, tmp_path):
    both, alone = {"data": tmp_path / "rig"}, {"right": None, "calibration": None}
    assert stereo_survey(**both, **alone) == 0
    assert len(table(tmp_path / "out/maxn.csv")) == 2
    for flags in (both, both | alone):
        assert stereo_survey(**flags) == 0
        assert [row["file"] for row in table(tmp_path / "out/maxn.csv")] == ["left/a_L.png"]


def test_a_rig_that_does_not_fit_stops_the_survey_with_the_cause(stereo_survey, tmp_path, capsys):
    images.write_image(tmp_path / "small.png", render(1, [NEAR])[::2, ::2])
    for cause, flags in {
        "swapped": {"data": tmp_path / "rig/right", "right": tmp_path / "rig/left"},
        "picture size": {"right": tmp_path / "small.png"},
        "--calibration": {"calibration": None},
        "--right": {"right": None},
        "but that of --data": {"right": tmp_path / "rig/left"},
    }.items():
        assert stereo_survey(**flags) == 1
        assert cause in capsys.readouterr().err
    assert not (tmp_path / "out/maxn.csv").exists()
    assert stereo_survey() == 0


def test_video_is_synchronised_across_chapters_from_a_table(stereo_survey, tmp_path, caplog):
    path = np.cumsum(np.random.default_rng(0).uniform(0, 1, (44, 3)) ** 3 * (40, 14, 0), 0)
    fish = [Fish(300, place + np.array([0, -150, 1400]), (0, 180, 0)) for place in path]
    (tmp_path / "video").mkdir()
    chapters = {"L1": fish[7:25], "L2": fish[25:], "R1": fish[:30], "R2": fish[30:40]}
    for name, own in chapters.items():
        frames = [render(int(name[0] == "R"), [one]) for one in own]
        record(tmp_path / f"video/{name}.mp4", frames, 10)
    rows = tmp_path / "deployments.csv"
    rows.write_text("deployment,files,right,calibration\nreef,L*.mp4,R*.mp4,rig.yml\n")
    flags = {"data": tmp_path / "video", "deployments": rows, "right": None, "calibration": None}
    assert stereo_survey(**flags) == 0
    assert "is 0.700 s" in caplog.text
    assert lengths(tmp_path) == pytest.approx([300, 300], rel=0.02)
    for row in table(tmp_path / "out/lengths.csv"):
        left = int(row["frame"]) + {"L1.mp4": 7, "L2.mp4": 25}[row["file"]]
        assert left == int(row["right_frame"]) + {"R1.mp4": 0, "R2.mp4": 30}[row["right_file"]]
        assert int(row["frames"]) > 1

    rows.write_text("files,right,calibration,right_offset\nL*.mp4,R*.mp4,rig.yml,60\n")
    assert stereo_survey(**flags) == 0
    reasons = {row["reason"] for row in table(tmp_path / "out/unmeasured.csv")}
    assert reasons == {"the right camera was not running"}
