import itertools

import pytest

from fishjax.threads import prefetch, threaded_map


def test_threaded_map_keeps_the_order():
    assert list(threaded_map(lambda x: x * x, range(20), 3)) == [x * x for x in range(20)]


def test_prefetch_gives_every_item_before_an_error():
    def items():
        yield from (None, 0, 1)
        raise OSError("cut short")

    fetched = prefetch(items(), 8)
    assert list(itertools.islice(fetched, 3)) == [None, 0, 1]
    with pytest.raises(OSError, match="cut short"):
        next(fetched)


def test_prefetch_reads_a_bounded_way_ahead_and_stops_when_closed():
    source = itertools.count()
    fetched = prefetch(source, 4)
    assert next(fetched) == 0
    fetched.close()
    stopped_at = next(source)
    assert stopped_at <= 5 and next(source) == stopped_at + 1
