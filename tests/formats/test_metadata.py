import pytest

from fishjax.errors import InputError
from fishjax.formats.metadata import read_metadata
from fishjax.formats.species_list import Taxon, parse_species_list
from fishjax.media.user_tables import parse_table


def read(header, *rows):
    text = "\n".join((f"id;{header}", *(f"A;{row}" for row in rows)))
    return [one.standard for one in read_metadata(parse_table(text.encode(), "m.csv", ["id"]))]


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("date", "2023-03-04", "2023-03-04"),
        ("Date", "20230304", "2023-03-04"),
        ("date", "2023/3/4 9:05", "2023-03-04T09:05:00"),
        ("date", "04.03.2023", "2023-03-04"),
        ("date", "3/14/23 12:05 AM", "2023-03-14T00:05:00"),
        ("date", "4-Mar-23", "2023-03-04"),
        ("date", "4 March 2023 at 2pm", "2023-03-04T14:00:00"),
        ("date", "Saturday, March 4, 2023", "2023-03-04"),
        ("date", "2023:03:04 10:00:01", "2023-03-04T10:00:01"),
        ("date_time", "2023-03-04T10:03:24.5-0330", "2023-03-04T10:03:24-03:30"),
        ("date_time", "20230304T100324Z", "2023-03-04T10:03:24+00:00"),
        ("date;time", "20230304;0930", "2023-03-04T09:30:00"),
        ("date;time;utc_offset", "2023-03-04 00:00;14h30;8", "2023-03-04T14:30:00+08:00"),
        ("Date;Time (UTC)", "2023-03-04;9:30", "2023-03-04T09:30:00+00:00"),
        ("date", "NA", ""),
    ],
)
def test_a_date_is_read_as_it_was_typed(header, cells, expected):
    assert read(header, cells)[0]["date_time"] == expected


def test_one_clear_date_settles_the_order_of_its_column():
    assert read("date", "01/02/2023", "14/02/2023")[0]["date_time"] == "2023-02-01"
    assert read("date", "01/02/2023", "02/14/2023")[0]["date_time"] == "2023-01-02"


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("latitude_dd;longitude_dd", "-34.125;114.5"),
        ("Lat;Long", "\N{MINUS SIGN}34,125;+114,5°"),
        ("Latitude;Longitude", "34°07'30''S;114°30\N{PRIME}E"),
        ("lat;lon", "S 34 07.5;E114 30"),
        ("lat;lon", "-34:07:30;114 deg 30 min East"),
        ("Latitude (S);Longitude (E)", "34.125;114.5"),
        ("position", "-34.125, 114.5"),
        ("GPS", "34 7.5 S 114 30 E"),
    ],
)
def test_a_position_is_read_as_it_was_typed(header, cells):
    (row,) = read(header, cells)
    assert (row["latitude_dd"], row["longitude_dd"]) == ("-34.125", "114.5")


def test_depths_are_in_metres_and_words_are_spelt_as_checkem_wants():
    rows = read("Depth;status;successful.count", "12,5 m;no take;y", "10 ft;Open;FALSE", "8-9;;")
    assert [list(row.values())[1:] for row in rows] == [
        ["12.5", "No-take", "Yes"],
        ["3.05", "Open", "No"],
        ["8-9", "", ""],
    ]


@pytest.mark.parametrize(
    ("header", "rows", "cause"),
    [
        ("date", ["01/02/2023"], "line 2, column date: '01/02/2023' is ambiguous"),
        ("date", ["13/02/2023", "02/13/2023"], "ambiguous"),
        ("date", ["44999"], "spreadsheet's day number"),
        ("date", ["2023-02-30"], "not a date"),
        ("date", ["March 2023"], "not a date"),
        ("date", ["2023-03-04 10:00 CST"], "name of a time zone"),
        ("date;time", ["2023-03-04;0.42"], "not a time of day"),
        ("lat;lon", ["114.5;-34.1"], "swapped"),
        ("lat", ["34.1 E"], "swapped"),
        ("lat", ["-34.1 N"], "sign and its letter disagree"),
        ("lat", ["34 75.2 S"], "60 or more"),
        ("lat", ["34.07.30"], "not a latitude"),
        ("successful_count", ["maybe"], "Yes or No"),
    ],
)
def test_an_unclear_value_is_refused(header, rows, cause):
    with pytest.raises(InputError, match=cause):
        read(header, *rows)


LIST = b"""FAMILY\tGENUS\tSPECIES\tCAAB CODE\tCommon name
Gadidae\tGadus\tmorhua\t71\tcod
gadidae\tgadus\tGadus Ogac\t72.0\tcod
Labridae\tCoris\tjulis\tNA\trainbow wrasse
"""


@pytest.mark.parametrize(
    ("label", "taxon"),
    [
        ("gadus_MORHUA", Taxon("Gadidae", "Gadus", "morhua", "71")),
        ("72", Taxon("Gadidae", "Gadus", "ogac", "72")),
        ("Rainbow wrasse", Taxon("Labridae", "Coris", "julis")),
        ("Coris", Taxon("Labridae", "Coris", "spp")),
        ("Coris sp. 2", Taxon("Labridae", "Coris", "sp2")),
        ("Labridae", Taxon("Labridae")),
        ("cod", None),  # Two species have this name.
        ("Gadus morua", None),
    ],
)
def test_a_label_is_found_in_a_species_list(label, taxon):
    assert parse_species_list(LIST, "list.txt").find(label) == taxon


def test_a_species_in_two_families_is_refused():
    with pytest.raises(InputError, match="line 5 puts Coris julis in Gadidae"):
        parse_species_list(LIST + b"Gadidae\tCoris\tjulis\n", "list.txt")
