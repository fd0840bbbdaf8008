"""What is made when it is first needed, and can be made again: embeddings and previews."""

import numpy as np
from jaxtyping import Float

from fishjax.survey.store.database import Store


def read_embeddings(store: Store, content: str) -> dict[int, Float[np.ndarray, " d"]]:
    """The appearance vectors that have been saved, by track."""
    rows = store.query("SELECT track, vector FROM embeddings WHERE content = ?", content)
    return {track: np.frombuffer(vector, "<f4") for track, vector in rows}


def save_embeddings(store: Store, content: str, vectors: dict[int, np.ndarray]) -> None:
    store.execute_many(
        "REPLACE INTO embeddings VALUES (?, ?, ?)",
        ((content, track, vector.astype("<f4").tobytes()) for track, vector in vectors.items()),
    )


def read_preview(store: Store, content: str, frame: int) -> bytes | None:
    """A small JPEG of a frame, if one has been saved."""
    return store.value("SELECT jpeg FROM previews WHERE content = ? AND frame = ?", content, frame)


def save_preview(store: Store, content: str, frame: int, jpeg: bytes) -> None:
    store.query("REPLACE INTO previews VALUES (?, ?, ?)", content, frame, jpeg)
