import pytest

from fishjax import InputError
from fishjax.media.user_tables import parse_table


def only_row(cell):
    (row,) = parse_table(f"file;start\na;{cell}".encode(), "plan.csv", ["file"])
    return row


@pytest.mark.parametrize(
    "content",
    [
        b"File,Time (s)\na b,2\n",
        b"\xef\xbb\xbfsep=;\r\nMy dives;\r\n\r\nfile; time_s\r\n a\xc2\xa0b ;2\r\n;\r\n",
        'file\ttime_s\n"a b"\t2'.encode("utf-16"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(content):
    (row,) = parse_table(content, "a.csv", ["track"], ["file", "time_s"])
    assert row.cells == {"file": "a b", "time_s": "2"}


def test_a_missing_header_names_every_alternative():
    with pytest.raises(InputError, match=r"a\.csv .* track; or file, time_s"):
        parse_table(b"file,frame\na,1", "a.csv", ["track"], ["file", "time_s"])


def test_an_eventmeasure_export_may_repeat_a_column_and_leave_a_quote_open():
    content = (
        b'Filename\tComment\tNumber\tComment\na.MP4\t"big, one\t2\t\nb.MP4\t\t3\t"x\nc.MP4\t\t4'
    )
    rows = parse_table(content, "a.txt", ["filename", "number"])
    assert [row.whole("number") for row in rows] == [2, 3, 4]
    with pytest.raises(InputError, match="two columns called comment"):
        rows[0].text("comment")


@pytest.mark.parametrize(
    ("cell", "seconds"), [("1,25", 1.25), ("0,250", 0.25), ("1.250", 1.25), ("0:01:01,250", 61.25)]
)
def test_a_decimal_comma_is_read(cell, seconds):
    assert only_row(cell).seconds("start") == seconds


@pytest.mark.parametrize("method", ["seconds", "whole", "number"])
def test_a_comma_that_may_mark_thousands_is_refused(method):
    with pytest.raises(InputError, match=r"plan\.csv, line 2: start '1,250' is ambiguous"):
        getattr(only_row("1,250"), method)("start")


def test_a_quote_that_would_hide_later_rows_is_refused():
    with pytest.raises(InputError, match="never closed"):
        parse_table(b'track,species\n1,"cod\n2,ling\n', "names.csv", ["track"])


def test_a_quote_after_a_comma_does_not_break_a_long_tab_separated_file():
    content = b'Filename\tComment\na.MP4\tbig, "odd one\n' + b"b.MP4\tnone\n" * 20_000
    assert len(parse_table(content, "a.txt", ["filename", "comment"])) == 20_001


def test_a_quoted_tab_does_not_shift_the_columns():
    rows = parse_table(b'note\tfile\n"a\tb"\tx.mp4\n', "table.txt", ("note", "file"))
    assert [row.text("file") for row in rows] == ["x.mp4"]
