import csv
from fractions import Fraction
from unittest import mock

import av
import numpy as np
import pytest

from fishjax import InputError
from fishjax.media import truncation, video
from fishjax.media.images import decode_image
from fishjax.media.plates import with_plates
from tests.helpers import picture, record, run

SCENE = picture(0, (96, 128, 3))


def panning(count, speed=3):
    return [np.roll(SCENE, speed * n, 1) for n in range(count)]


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
    decoded = list(video.read_frames(record(tmp_path / name, frames, **how)))
    assert [(f.number, f.time) for f in decoded] == [(n, Fraction(n, 25)) for n in range(30)]
    assert np.abs(np.int32(decoded[-1].image()) - frames[-1]).mean() < 12


def encode(path, frames, codec="libx264", rate=25, start=0, **options):
    """Short groups of pictures with B-frames, on a clock that starts at frame `start`."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, {"g": "12", "bf": "2", **options})
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.pix_fmt, stream.cctx.bit_rate = "yuv420p", 1_000_000
        for number, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts = start + number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def assert_reading_and_seeking_give(path, images, rate, monkeypatch):
    decoded = list(video.read_frames(path))
    assert [frame.number for frame in decoded] == list(range(len(images)))
    for frame in decoded:
        assert frame.time == pytest.approx(frame.number / rate, abs=0.001)
        errors = np.abs(np.int16(frame.image()[40]) - np.array(images)[:, 40]).mean((1, 2))
        assert errors[frame.number] == errors.min()
    for frame in decoded[::7] + decoded[-1:]:
        if frame.time > 2.5:  # It must seek, and not fall back on reading from the start.
            monkeypatch.setattr(video, "read_frames", None)
        (sought,) = video.read_frames_at(path, [float(frame.time)])
        assert (sought.number, sought.time) == (frame.number, frame.time)
        np.testing.assert_array_equal(sought.image(), frame.image())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((f"a.{suffix}", {}) for suffix in ("mp4", "MTS", "mkv", "flv", "avi", "asf", "h264")),
        ("open.avi", {"x264-params": "open-gop=1"}),
        ("xvid.avi", {"codec": "mpeg4"}),
        ("a.hevc", {"codec": "libx265"}),
        ("a.mpg", {"codec": "mpeg2video"}),
        ("interlaced.MTS", {"flags": "+ildct+ilme"}),
    ],
)
def test_seeking_finds_the_frame_that_reading_does(tmp_path, monkeypatch, name, options):
    images, rate = panning(100, 1), Fraction(24000, 1001)
    path = encode(tmp_path / name, images, rate=rate, **options)
    assert_reading_and_seeking_give(path, images, rate, monkeypatch)


@pytest.mark.parametrize("starts", [(0, 0), (0, 20), (9000, 0), (0, 90_000)])
@pytest.mark.parametrize(("name", "codec"), [("a.MTS", "libx264"), ("a.mpg", "mpeg2video")])
def test_joined_chapters_run_on_one_clock(tmp_path, monkeypatch, name, codec, starts):
    images, path = panning(100, 1), tmp_path / name
    halves = zip((images[:50], images[50:]), starts, strict=True)
    path.write_bytes(b"".join(encode(path, x, codec, start=at).read_bytes() for x, at in halves))
    assert video.read_header(path).seconds == pytest.approx(4)
    assert_reading_and_seeking_give(path, images, 25, monkeypatch)


def test_odd_sizes_are_written_as_420_with_their_pixels_in_place(tmp_path):
    frames = [(Fraction(0), SCENE[:95, :127])]
    video.write_video(tmp_path / "a.mp4", frames, video.VideoHeader(Fraction(5)))
    (written,) = video.read_frames(tmp_path / "a.mp4")
    assert (written.frame.format.name, written.size) == ("yuv420p", (96, 128))
    assert np.abs(np.int32(written.image()) - SCENE)[:95, :127].mean() < 12


def test_sampling_keeps_the_sources_numbers_and_does_not_drift(tmp_path):
    path = record(tmp_path / "a.mp4", [SCENE[:16, :16]] * 1300, Fraction(30000, 1001))
    chosen = list(filter(video.frame_sampler(5), video.read_frames(path)))
    assert [frame.number for frame in chosen[:3]] == [0, 6, 12]
    assert all(frame.time == Fraction(1001 * frame.number, 30000) for frame in chosen)
    assert all(0 <= frame.time - Fraction(n, 5) < 0.034 for n, frame in enumerate(chosen))
    assert len(list(filter(video.frame_sampler(0), video.read_frames(path)))) == 1300


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.mp4", {}),
        ("a.mov", {"movflags": "faststart"}),
        ("a.mkv", {}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.MTS", {}),
        ("a.m2ts", {"sound": 4}),
        ("a.wmv", {"codec": "wmv2"}),
        ("a.mpg", {"codec": "mpeg2video"}),
    ],
)
def test_a_cut_file_is_an_error_that_names_it(tmp_path, name, how):
    path = record(tmp_path / name, panning(100), **how)
    assert len(list(video.read_frames(path))) == 100
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3 | 1])
    with pytest.raises(InputError, match=name):
        list(video.read_frames(path))


@pytest.mark.parametrize(
    ("name", "codec", "packet_size"),
    [("a.MTS", "libx264", 188), ("a.m2ts", "libx264", 192), ("a.mpg", "mpeg2video", 2048)],
)
def test_a_cut_between_packets_is_told_by_its_last_picture(tmp_path, name, codec, packet_size):
    path = encode(tmp_path / name, panning(60), codec, slices="4", g="1")
    with av.open(str(path)) as container:
        packet = list(container.demux())[30]
    whole = path.read_bytes()
    path.write_bytes(whole + bytes(100))  # Padding is no cut.
    assert len(list(video.read_frames(path))) == 60
    path.write_bytes(whole[: (packet.pos + packet.size // 2) // packet_size * packet_size])
    with pytest.raises(InputError, match="cut short"):
        list(video.read_frames(path))
    if name == "a.MTS":
        chapter = path.rename(tmp_path / "00009.MTS")
        (tmp_path / "00010.MTS").touch()
        with mock.patch.object(truncation, "_MIN_CHAPTER_BYTES", 1000):
            assert len(list(video.read_frames(chapter))) >= 30


def test_an_unknown_codec_is_an_error_that_names_the_file(tmp_path):
    path = record(tmp_path / "a.avi", panning(5))
    path.write_bytes(path.read_bytes().replace(b"H264", b"QQQQ"))
    with pytest.raises(InputError, match=r"a\.avi is in a codec"):
        list(video.read_frames(path))


def test_a_damaged_picture_is_a_warning_and_later_frames_keep_their_numbers(tmp_path, caplog):
    path = record(tmp_path / "a.avi", panning(30), codec="mjpeg", pixels="yuvj420p")
    with av.open(str(path)) as container:
        lost = bytes(list(container.demux())[10])
    path.write_bytes(path.read_bytes().replace(lost, bytes(len(lost))))
    assert [frame.number for frame in video.read_frames(path)] == [*range(10), *range(11, 30)]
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


def test_predict_finds_fish_in_video_and_a_bad_file_never_reads_as_empty(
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
