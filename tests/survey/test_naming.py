import numpy as np
import pytest

from fishjax.errors import InputError
from fishjax.survey.naming import TrackName, guess, nearly_same, parse_names, respelt
from fishjax.survey.tracks import label_tracks

SPECIES = np.repeat(["bream", "snapper", "wrasse", "goatfish", "weed"], [150, 100, 60, 50, 40])


def embeddings(noise, seed=0):
    rng = np.random.default_rng(seed)
    centres = {name: rng.normal(size=32) for name in np.unique(SPECIES)}
    return {i: centres[name] + noise * rng.normal(size=32) for i, name in enumerate(SPECIES)}


def true_names(count, among=tuple(SPECIES), seed=0):
    tracks = np.random.default_rng(seed).permutation(np.flatnonzero(np.isin(SPECIES, among)))
    return {int(track): str(SPECIES[track]) for track in tracks[:count]}


def name_tracks(given, embeddings):
    given = respelt(given, ["fish"])
    tracks = label_tracks(["fish"], np.zeros(len(SPECIES), int), given, guess(given, embeddings))
    return {track: tracks.name(track) for track in embeddings}


def guessed(names):
    return {track: name.label for track, name in names.items() if name.named_by == "likeness"}


@pytest.mark.parametrize("among", [tuple(SPECIES), ("bream", "wrasse"), ("goatfish",)])
@pytest.mark.parametrize("count", [1, 5, 20, 60])
def test_applied_names_are_right_nine_times_in_ten(among, count):
    right = []
    for seed, noise in enumerate([0.5, 1, 1.5, 2, 3] * 2):
        names = name_tracks(true_names(count, among, seed), embeddings(noise, seed))
        right += [label == SPECIES[track] for track, label in guessed(names).items()]
    assert sum(right) >= 0.9 * len(right)


def test_enough_names_spread_where_species_look_different_and_not_where_they_look_alike():
    given = true_names(60)
    assert len(guessed(name_tracks(given, embeddings(0.7)))) > 150
    assert not guessed(name_tracks(given, embeddings(20)))


def test_a_score_is_near_the_chance_of_being_right():
    names = name_tracks(true_names(60), embeddings(2.5))
    pairs = [(n.suggestion == SPECIES[i], n.suggestion_score) for i, n in names.items() if n[2]]
    right, score = np.mean(pairs, 0)
    assert right - 0.2 < score < right + 0.05


def test_one_name_is_only_suggested():
    names = name_tracks({0: "bream"}, embeddings(0.1))
    assert names.pop(0) == TrackName("bream", "user")
    assert {name[:3] for name in names.values()} == {(None, "model", "bream")}


def test_not_a_fish_rejects_its_track_alone_and_keeps_names_from_its_like():
    given = {i: name.replace("weed", "Not a fish") for i, name in true_names(60).items()}
    names = name_tracks(given, embeddings(0.7))
    rejected = {track for track, name in names.items() if "not a fish" in name}
    assert rejected == {track for track in given if SPECIES[track] == "weed"}
    assert "weed" not in SPECIES[list(guessed(names))]


def test_a_typo_is_reported_and_does_not_spread(caplog):
    given = true_names(60) | {150: "snaper", 151: "Snapper", 399: "not a fsh"}
    names = name_tracks(given, embeddings(0.7))
    assert [track for track, name in names.items() if "snaper" in name] == [150]
    assert [track for track, name in names.items() if "not a fsh" in name] == [399]
    assert names[151].label == "snapper"
    assert "Is 'snaper' (track 150) a typo for 'snapper'?" in caplog.text
    assert "'Snapper' is taken for 'snapper'" in caplog.text


@pytest.mark.parametrize(
    ("first", "second", "near"),
    [
        ("bream", "braem", True),
        ("Coris sp1", "Corris sp1", True),
        ("cod", "cid", True),
        ("cod", "koi", False),
        ("Coris sp1", "Coris sp2", False),
        ("wrasse 1", "wrasse 11", False),
        ("wrasse A", "wrasse B", False),
    ],
)
def test_numbered_species_are_not_typos(first, second, near):
    assert nearly_same(first, second) == near


def test_a_name_takes_the_spelling_of_the_models_class():
    assert respelt({3: "BREAM"}, ("bream", "snapper")) == {3: "bream"}


def test_a_table_gives_each_track_one_name():
    table = "Track;Species\n1;sea  bream\n2;\n3;NA\n4;se\u0301riole".encode()
    assert parse_names(table, "names.csv") == {1: "sea bream", 4: "s\u00e9riole"}
    with pytest.raises(InputError, match="line 3: track 1 is both cod and eel"):
        parse_names(b"track,species\n1,cod\n1,eel", "names.csv")
