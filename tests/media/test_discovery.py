import os
import zipfile

import numpy as np
from PIL import Image

from fishjax.media.discovery import find_footage, find_videos, is_video
from fishjax.media.files import WORKDIR_MARK, find_files
from tests.helpers import record

FRAMES = [np.full((32, 48, 3), 40 * n, np.uint8) for n in range(5)]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_system_files_are_neither_footage_nor_reported(tmp_path):
    pictures = ["a b/#1, 'x'.JPG", "a.HEIC", "a.jpeg", "a.png", "魚/a.png"]
    touch(tmp_path, *pictures, ".DS_Store", "._a.png", "Thumbs.db", "desktop.ini", "__MACOSX/a.png")
    footage = find_footage(tmp_path)
    assert list(footage.files) == list(find_files(tmp_path)) == pictures
    assert not footage.left_out and not any(map(is_video, footage.files.values()))


def test_the_decoder_says_what_is_video_and_the_rest_is_named(tmp_path, caplog):
    clip = record(tmp_path / "a.mp4", FRAMES).read_bytes()
    record(tmp_path / "b.nut", FRAMES)
    for name in ("c.unheard-of", "no suffix", "GL010001.LRV"):
        (tmp_path / name).write_bytes(clip)
    for name, kind in (("GX010001.THM", "JPEG"), ("a.NEF", "TIFF"), ("a.3fr", "TIFF")):
        Image.fromarray(FRAMES[1]).save(tmp_path / name, kind)
    Image.fromarray(FRAMES[1]).save(tmp_path / "field notes.pdf")
    with zipfile.ZipFile(tmp_path / "backup.zip", "w") as archive:
        archive.write(record(tmp_path / ".a.MTS", FRAMES * 20), "a.MTS")
    (tmp_path / ".a.MTS").unlink()
    for name in ("notes.txt", "notes.nfo", "notes.asc", "notes.md"):
        (tmp_path / name).write_text("0 0.5 0.5 0.2 0.2\n" * 400)
    (tmp_path / "list.ffconcat").write_text("ffconcat version 1.0\nfile a.mp4\n")
    (tmp_path / "firmware.bin").write_bytes(bytes(range(200)) * 20)
    (tmp_path / "damaged.mxf").write_bytes(b"not a video")
    footage = find_footage(tmp_path)
    assert list(footage.files) == ["a.mp4", "b.nut", "c.unheard-of", "damaged.mxf", "no suffix"]
    assert find_videos(tmp_path) == footage.files
    assert footage.left_out.keys() == set(os.listdir(tmp_path)) - footage.files.keys()
    assert all(name in caplog.text for name in footage.left_out)
    assert "RAW" in footage.left_out["a.NEF"]
    assert list(find_footage(tmp_path / "b.nut").files) == ["b.nut"]


def test_the_later_pages_of_a_picture_are_reported(tmp_path):
    first, *later = map(Image.fromarray, FRAMES)
    first.save(tmp_path / "one.tif")
    for name in ("many.heic", "many.tif", "many.webp"):
        first.save(tmp_path / name, save_all=True, append_images=later)
    footage = find_footage(tmp_path)
    assert len(footage.files) == 4
    assert list(footage.left_out) == ["many.heic", "many.tif", "many.webp"]


def test_footage_in_a_workdir_is_found_and_its_outputs_are_not(tmp_path):
    outputs = ["masks/a.png", "overlays/a.mp4", "edited/a.jpg", "detections.png", "survey.sqlite"]
    inputs = ["a.mp4", "day2/masks/a.jpg", "images/b.jpg"]
    touch(tmp_path / "site", f"{WORKDIR_MARK}/a.jpg", *outputs, *inputs)
    assert list(find_footage(tmp_path / "site").files) == inputs
    footage = find_footage(tmp_path)
    assert list(footage.files) == [f"site/{name}" for name in inputs] and not footage.left_out


def test_outputs_are_footage_only_when_their_workdir_is_named(tmp_path):
    touch(tmp_path / "out", f"{WORKDIR_MARK}/lock", "enhanced/a.jpg")
    touch(tmp_path / "generated", f"{WORKDIR_MARK}/lock", "images/a.jpg", "contact_sheet.png")
    assert not find_footage(tmp_path).files
    assert list(find_footage(tmp_path / "out").files) == ["enhanced/a.jpg"]
