"""A survey's frames as JPEG, so that a browser shows any video, and exactly the right frame."""

import collections
import threading
from collections.abc import Generator
from pathlib import Path

from fishjax.errors import InputError
from fishjax.media import images, video
from fishjax.survey.store.files import SurveyFile

_MAX_SIDE = 3840
_CACHED_BYTES = 100 << 20


class FrameReader:
    """Keeps its last video open, so that the frames of a clip need only one seek."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cache: collections.OrderedDict[tuple[str, float], bytes] = collections.OrderedDict()
        self._path: Path | None = None
        self._wanted_time = 0.0
        self._frames: Generator[video.VideoFrame] | None = None

    def _decode(self, file: SurveyFile, time: float) -> images.Rgb:
        if not file.is_video:
            return images.decode_image(file.path.read_bytes(), file.path, _MAX_SIDE)
        if self._path != file.path or not self._frames:
            self.close()
            self._frames = video.read_frames_at(file.path, iter(lambda: self._wanted_time, None))
        self._path, self._wanted_time = None, time  # An error ends the generator.
        image = next(self._frames).image(_MAX_SIDE)
        self._path = file.path
        return image

    def jpeg(self, file: SurveyFile, time: float) -> bytes:
        """The frame at a time. Any thread may call this."""
        key = file.content, time
        if jpeg := self._cache.get(key):
            return jpeg
        with self._lock:
            if key not in self._cache:
                try:
                    self._cache[key] = images.encode_image(self._decode(file, time), ".jpg", 90)
                except OSError as error:
                    raise InputError(f"{file.path} cannot be read: {error.strerror}.") from error
            jpeg = self._cache[key]
            while sum(map(len, self._cache.values())) > _CACHED_BYTES:
                self._cache.popitem(last=False)
            return jpeg

    def close(self) -> None:
        if self._frames:
            self._frames.close()
