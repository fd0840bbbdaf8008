import csv
from fractions import Fraction

import av
import numpy as np
import pytest

from fishjax import InputError
from fishjax.media import video
from fishjax.media.images import decode_image
from fishjax.media.plates import with_plates
from tests.helpers import picture, record, run

SCENE = picture(0, (96, 128, 3))


def panning(count):
    return [np.roll(SCENE, 3 * n, 1) for n in range(count)]


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("sound runs on.mp4", {"sound": 4}),
        ("deep.mov", {"codec": "libx265", "pixels": "yuv420p10le"}),
        ("a#1.MTS", {}),
        ("interlaced.MTS", {"flags": "+ildct+ilme"}),
        ("action camera.MP4", {"sound": 1, "timecode": "01:00:00:00"}),
        ("old.avi", {"codec": "mpeg4"}),
        ("b.mkv", {}),
    ],
)
def test_every_frame_is_read_with_its_time(tmp_path, name, how):
    frames = panning(30)
    shots = list(video.read_frames(record(tmp_path / name, frames, **how)))
    assert [(s.number, s.time) for s in shots] == [(n, Fraction(n, 25)) for n in range(30)]
    assert np.abs(np.int32(shots[-1].image()) - frames[-1]).mean() < 12


@pytest.mark.parametrize("name", ["a.mp4", "a.MTS", "a.mkv", "a.avi", "a.flv"])
def test_seeking_finds_the_frame_that_reading_does(tmp_path, name):
    codec = "mpeg4" if name == "a.avi" else "libx264"
    path = record(tmp_path / name, panning(330), Fraction(30000, 1001), codec)
    for shot in list(video.read_frames(path))[::47]:
        np.testing.assert_array_equal(
            next(video.read_frames_at(path, [float(shot.time)])).image(), shot.image()
        )


def test_rotation_metadata_is_obeyed(tmp_path):
    shot = next(video.read_frames(record(tmp_path / "a.mp4", [SCENE] * 2, turn=90)))
    assert np.abs(np.int32(shot.image()) - np.rot90(SCENE)).mean() < 12
    assert shot.size == (128, 96) and shot.image(64).shape == (64, 48, 3)


def test_sampling_keeps_the_sources_numbers_and_does_not_drift(tmp_path):
    path = record(tmp_path / "a.mp4", [SCENE[:16, :16]] * 1300, Fraction(30000, 1001))
    chosen = list(filter(video.frame_sampler(5), video.read_frames(path)))
    assert [shot.number for shot in chosen[:3]] == [0, 6, 12]
    assert all(shot.time == Fraction(1001 * shot.number, 30000) for shot in chosen)
    assert all(0 <= shot.time - Fraction(n, 5) < 0.034 for n, shot in enumerate(chosen))
    assert len(list(filter(video.frame_sampler(0), video.read_frames(path)))) == 1300


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.mp4", {}),
        ("a.mov", {"movflags": "faststart"}),
        ("a.mkv", {}),
        ("a.avi", {"codec": "mpeg4"}),
    ],
)
def test_a_cut_file_is_an_error_that_names_it(tmp_path, name, how):
    path = record(tmp_path / name, panning(100), **how)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=name):
        list(video.read_frames(path))


def test_a_damaged_picture_is_a_warning_and_later_frames_keep_their_numbers(tmp_path, caplog):
    path = record(tmp_path / "a.avi", panning(30), codec="mjpeg", pixels="yuvj420p")
    with av.open(str(path)) as container:
        lost = bytes(list(container.demux())[10])
    path.write_bytes(path.read_bytes().replace(lost, bytes(len(lost))))
    assert [shot.number for shot in video.read_frames(path)] == [*range(10), *range(11, 30)]
    assert "1 damaged" in caplog.text


def test_a_fixed_camera_gets_a_plate_with_no_fish_and_a_moving_one_gets_none(tmp_path):
    frames = np.stack([SCENE] * 270)
    for n, frame in enumerate(frames):
        frame[40:56, n % 110 : n % 110 + 18] = 0
    path = record(tmp_path / "fixed.mp4", frames)
    every, some = (
        list(with_plates(video.read_frames(path), video.frame_sampler(f), 128)) for f in (0, 2)
    )
    assert [frame.number for frame in every] == list(range(270))
    for frame in some:
        np.testing.assert_array_equal(frame.plate, every[frame.number].plate)
        assert np.abs(np.int32(frame.plate) - SCENE)[40:56].mean() < 12
    moving = with_plates(
        video.read_frames(record(tmp_path / "pan.mp4", panning(80))), video.frame_sampler(2), 128
    )
    assert [frame.plate for frame in moving] == [None] * 7


def test_a_segmenter_boxes_video_and_a_bad_file_never_reads_as_empty(
    trained, dataset, tmp_path, caplog
):
    still = dataset / "val/images/fish/13.png"
    image = decode_image(still.read_bytes(), still).repeat(4, 0).repeat(4, 1)
    (data := tmp_path / "data").mkdir()
    record(data / "=dive.mp4", [image] * 12)
    (data / "bad.mp4").write_bytes(b"not a video")
    flags = {
        "config": None,
        "stage": "predict",
        "model": trained,
        "data": data,
        "workdir": tmp_path / "out",
    }

    def rows():
        with (tmp_path / "out/detections.csv").open(newline="") as table:
            return list(csv.DictReader(table))

    assert run(**flags) == 1
    assert "bad.mp4" in caplog.text
    first = rows()
    assert {(r["file"], r["frame"], r["time_s"]) for r in first} == {
        ("'=dive.mp4", str(n), str(n / 25)) for n in (0, 5, 10)
    }
    mask = dataset / "val/masks/fish/13.png"
    ys, xs = 4 * np.array(np.nonzero(decode_image(mask.read_bytes(), mask)[..., 0]))
    boxes = ([float(row[key]) for key in "xywh"] for row in first)
    assert any(x < xs.mean() < x + w and y < ys.mean() < y + h for x, y, w, h in boxes)

    (data / "bad.mp4").unlink()
    (data / "=dive.mp4").rename(data / "dive.mp4")
    assert run(**flags) == 0
    assert rows() == [row | {"file": "dive.mp4"} for row in first]
