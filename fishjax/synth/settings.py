"""The settings of the compositor."""

import dataclasses

MATCHES = ("background", "confident", "positives", "none")


@dataclasses.dataclass(frozen=True)
class PasteSettings:
    """How fish are pasted. The defaults are stage 1 of Jelea 2024 on DeepFish.

    Attributes:
        counts: the probabilities of adding 0, 1, 2, ... fish.
        size: the range of a fish's length, as a fraction of the image's longer side.
        tps: whether fish are bent.
        bend: the largest TPS displacement, as a fraction of the fish's width and height.
        match: whose histogram a fish takes: the `background` under it (stage 1), the `confident`
            fish pixels of the frame (stage 2), all its `positives`, or `none`.
        min_area: with `confident` or `positives`, a frame with a smaller share of such pixels
            gets no fish.
        matched: the share of fish that get that histogram in full. The others get it in part.
        lighting: whether the fish first takes the colour and the haze of the water around it.
        upright: the share of fish that swim roughly level. The others take any angle.
        blur: the largest defocus, as sigma / the fish's length. Motion blur reaches twice that.
        softness: the footage's own blur, which every fish gets, as sigma / its longer side.
        compression: the largest quantisation step of a fish's DCT, in levels of 255.
        huddle: the share of fish that are put beside or over one that is already there.
    """

    counts: tuple[float, ...] = (0, 1 / 3, 1 / 3, 1 / 3)
    size: tuple[float, float] = (1 / 10, 1 / 3)
    tps: bool = True
    bend: float = 0.2
    match: str = "background"
    min_area: float = 0.01
    matched: float = 1.0
    lighting: bool = False
    upright: float = 0.0
    blur: float = 0.0
    softness: float = 0.0
    compression: float = 0.0
    huddle: float = 0.0
