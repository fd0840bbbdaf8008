"""The settings of the compositor."""

import dataclasses

MATCHES = ("background", "confident", "positives", "none")


@dataclasses.dataclass(frozen=True)
class PasteSettings:
    """How fish are pasted. The defaults are stage 1 of Jelea 2024 on DeepFish.

    Attributes:
        counts: the probabilities of adding 0, 1, 2, ... fish.
        size: the range of the fish's longest side over the image's.
        tps: whether fish are bent.
        bend: the largest TPS displacement, over the fish's width and height.
        match: whose histogram a fish takes: the `background` under it (stage 1), the `confident`
            fish pixels of the frame (stage 2), all its `positives`, or `none`.
        min_area: with `confident` or `positives`, a frame with a smaller share of such pixels
            gets no fish.
        matched: the share of fish that get that histogram in full. The others get a weaker dose.
        lighting: whether the fish first takes the colour and the haze of the water around it.
        upright: the share of fish that swim roughly level. The others take any angle.
        blur: the largest defocus, as a sigma over the fish's length. Motion blur is twice that.
        softness: the footage's own blur, which every fish gets, as a sigma over its longer side.
        compression: the largest step, in levels of 255, to which a fish's cosines are rounded.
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
