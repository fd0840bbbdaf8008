import json

import cv2
import numpy as np
import pytest

from fishjax.errors import InputError
from fishjax.formats.calibration import read_calibration
from fishjax.media import images
from fishjax.ops.stereo import Rig
from fishjax.survey.stereo import checks
from tests.helpers import record, run
from tests.survey.stereo import scenes
from tests.survey.stereo.scenes import ENTRIES, RIG, SIZE, project, render

ENDS = np.array([[-250.0, 200, 1500], [-10, 130, 1500]])  # 250 mm apart.


def length(rig):
    return rig.measure(project(0, ENDS), project(1, ENDS)).length_mm


def test_a_segment_has_its_length_range_residual_and_precision():
    left, right = project(0, ENDS), project(1, ENDS)
    segment = RIG.measure(left, right)
    midway = -ENTRIES["R"].T @ ENTRIES["T"] / 2
    assert segment.length_mm == pytest.approx(250)
    assert segment.range_mm == pytest.approx(np.linalg.norm(ENDS.mean(0) - midway))
    assert segment.residual_mm == pytest.approx(0, abs=1e-3)
    assert (np.sign(segment.points[0]) == (-1, 1, 1)).all()
    assert RIG.measure(left, np.add(right, (0, 2))).residual_mm == pytest.approx(6, abs=0.8)
    noise = np.random.default_rng(0).normal(size=(200, 2, 2, 2))
    spread = np.std([RIG.measure(left + a, right + b).length_mm for a, b in noise])
    assert segment.precision_mm == pytest.approx(spread, rel=0.15)
    assert length(Rig.from_json(RIG.to_json())) == pytest.approx(250)


def save(path, entries):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in entries.items():
        storage.write(name, value)
    storage.release()
    return path


def test_opencv_calibrations_are_read_in_every_form(tmp_path):
    paths = [save(tmp_path / f"rig.{suffix}", ENTRIES) for suffix in ("yml", "xml", "json")]
    names = "cameraMatrixL", "distCoeffsL", "camera_matrix_right", "dist_right", "R", "T"
    in_metres = dict(zip(names, ENTRIES.values(), strict=False)) | {"T": ENTRIES["T"] / 1000}
    np.savez(tmp_path / "rig.npz", **in_metres)
    lists = json.dumps({name: value.tolist() for name, value in in_metres.items()})
    (tmp_path / "lists.json").write_text(lists, "utf-16")
    (tmp_path / "two").mkdir()
    save(tmp_path / "two/intrinsics.yml", {k: v for k, v in ENTRIES.items() if k[0] in "MD"})
    save(tmp_path / "two/extrinsics.yml", {k: ENTRIES[k] for k in "RT"} | {"R1": np.eye(3)})
    others = "rig.npz", "lists.json", "two", "two/extrinsics.yml"
    for path in paths + [tmp_path / name for name in others]:
        assert length(read_calibration(path)) == pytest.approx(250), path


def test_a_baseline_in_an_unclear_unit_is_refused_until_the_unit_is_given(tmp_path):
    path = scenes.write_calibration(tmp_path / "rig.yml", T=ENTRIES["T"] / 10)
    with pytest.raises(InputError, match=r"stereo\.unit_mm"):
        read_calibration(path)
    assert length(read_calibration(path, unit_mm=10)) == pytest.approx(250)


def test_stereomorph_is_read_with_its_unit_undistortion_and_any_order_of_views(tmp_path):
    to_world = np.array([[10.0, 0, 0, 0], [0, -10, 0, 0], [0, 0, 10, 1400], [0, 0, 0, 1]])  # cm.
    poses = [np.column_stack(pose) for pose in scenes.POSES]
    cameras = [ENTRIES[f"M{i + 1}"] @ pose @ to_world for i, pose in enumerate(poses)]
    columns = np.array([(camera / camera[2, 3]).ravel()[:11] for camera in cameras[::-1]]).T

    def matrix(name, header, rows):
        lines = "\r\n".join("\t\t" + "\t".join(map(str, row)) for row in [header, *rows])
        return f"<{name} type=matrix colnames=TRUE ncol={len(header)} >\r\n{lines}\r\n</{name}>"

    views = "cam A", "cam B"
    lenses = [(view, 320, 180, 0.2, 0, "NA", 0, 0) for view in views]
    parts = (
        "<calibration type=list><sq.size type=vector >5.2 cm</sq.size>",
        matrix("img.size", "wh", [(view, 640, 360) for view in views]),
        matrix("undistort.params", ("cx", "cy", "k1", "k2", "k3", "p1", "p2"), lenses),
        matrix("cal.coeff", views, columns),
    )
    (tmp_path / "cal.txt").write_text("\r\n".join(parts), "utf-8-sig", newline="")
    rig = read_calibration(tmp_path / "cal.txt")

    pixels = np.array([[200.0, 250], [400, 100]])
    radius = np.linalg.norm(pixels - (320, 180), axis=1, keepdims=True) / np.hypot(320, 180)
    ideal = (320, 180) + (pixels - (320, 180)) * (1 + 0.2 * radius**2)
    ends = 1500 * np.insert(ideal, 2, 1, 1) @ np.linalg.inv(ENTRIES["M1"]).T
    seen = np.insert(ends, 3, 1, 1) @ (ENTRIES["M2"] @ poses[1]).T
    segment = rig.measure(pixels, rig.right.lens.distort(seen[:, :2] / seen[:, 2:]))
    assert segment.length_mm == pytest.approx(np.linalg.norm(ends[0] - ends[1]))
    assert rig.left.size == SIZE


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"<calibration type=list></calibration>", "sq.size"),
        ("a.yml", b"M1: [1, 2]\nD1: [0]", "damaged"),
        ("a.yml", b"{[", "damaged"),
        ("a.csv", b"file,count", "has no M1"),
        ("a.jpg", b"\xff\xd8\x00", "not a stereo calibration"),
        ("a.Cam", b"\x00", "SeaGIS"),
    ],
)
def test_a_file_that_is_no_calibration_gets_a_message(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_calibration(tmp_path / name)


def test_footage_that_does_not_fit_the_calibration_is_refused_with_the_cause(tmp_path):
    left, right = render(0, []), render(1, [])
    assert checks.check_fit(RIG, [(left, right)])
    assert not checks.check_fit(RIG, [(left * 0, right * 0)])
    knocked = np.roll(right, 15, 0)
    wrong = {"swapped": (right, left), "same picture": (left, left), "not fit": (left, knocked)}
    for cause, pair in wrong.items():
        with pytest.raises(InputError, match=cause):
            checks.check_fit(RIG, [pair])
    with pytest.raises(InputError, match="640x360, but the right camera's is 1280x720"):
        checks.check_sizes(RIG, (SIZE, (720, 1280)))
    unsized = save(tmp_path / "rig.yml", {k: v for k, v in ENTRIES.items() if len(k) < 3})
    with pytest.raises(InputError, match="about 644x356"):
        checks.check_sizes(read_calibration(unsized), ((720, 1280), (720, 1280)))


def boards(count, tilt=28):
    rng = np.random.default_rng(0)
    centres = rng.uniform((-20, -150, 950), (250, 150, 1250), (count, 3))
    turns = rng.uniform(-1, 1, (count, 3)) * (tilt, tilt, 30)
    return list(map(scenes.board, centres, turns))


def calibrate(tmp_path, *settings, data="left", right="right"):
    paths = {"data": tmp_path / data, "right": tmp_path / right, "workdir": tmp_path / "out"}
    return run("calibrate.square_mm=40", *settings, config=None, stage="calibrate", **paths)


def test_video_of_a_board_gives_the_true_rig(tmp_path, caplog):
    holds = np.random.default_rng(1).integers(2, 9, 16)
    for side, name in enumerate(("L.mp4", "R.mp4")):
        views = [render(side, [one]) for one in boards(16)]
        frames = [view for view, hold in zip(views, holds, strict=True) for _ in range(hold)]
        record(tmp_path / name, frames[3 * side :], 10)
    assert calibrate(tmp_path, "calibrate.frames=24", data="L.mp4", right="R.mp4") == 0
    rig = read_calibration(tmp_path / "out/calibration.yml")
    assert rig.baseline == pytest.approx(RIG.baseline, rel=0.005)
    assert length(rig) == pytest.approx(250, rel=0.005)
    assert rig.right.size == SIZE
    assert "-0.300 s" in caplog.text
    assert "reprojection error is 0." in caplog.text


def test_boards_that_cannot_give_a_calibration_get_the_cause(tmp_path, capsys):
    for number, one in enumerate(boards(10, tilt=0)):
        for side, name in enumerate(("left", "right")):
            images.write_image(tmp_path / f"{name}/{number}.jpg", render(side, [one]))
    assert calibrate(tmp_path) == 1
    assert "tilted" in capsys.readouterr().err
    assert calibrate(tmp_path, "calibrate.columns=8") == 1
    assert "8x6 inner corners" in capsys.readouterr().err
    assert not (tmp_path / "out/calibration.yml").exists()
