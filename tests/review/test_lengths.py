"""The lengths screen, in Chromium, on a rendered pair of pictures."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.helpers import table
from tests.survey.stereo.conftest import FAR, NEAR, stereo_survey  # noqa: F401
from tests.survey.stereo.scenes import project

expect.set_options(timeout=60_000)


@pytest.fixture
def out(stereo_survey, tmp_path):  # noqa: F811
    """A survey in which only the near fish and one that is cut by the edge count."""
    assert stereo_survey("model.threshold=0.7") == 0
    return tmp_path / "out"


def on_screen(page, side, point):
    script = """([side, x, y]) => {
        const point = new DOMPoint(x, y).matrixTransform(
            document.querySelectorAll('.viewer > svg')[side].getScreenCTM());
        return [point.x, point.y];
    }"""
    return page.evaluate(script, [side, *map(float, point)])


def test_points_are_dragged_and_a_missed_fish_is_measured_and_undone(
    browser,
    address,
    out,
    stereo_survey,  # noqa: F811
):
    errors = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.on("weberror", lambda error: errors.append(error.error))
        page = context.new_page()
        page.goto(address + "#lengths")
        fish = page.locator(".fish-list .item")
        expect(fish).to_have_count(2)
        expect(page.locator(".epipolar")).to_have_count(2)
        automatic = page.locator("#length").inner_text()
        assert float(automatic) == pytest.approx(300, rel=0.02)

        # A point that is 60 of the texture's 120 pixels from the snout is 150 mm from it.
        middle = NEAR.points(NEAR.texels[:1] + np.array([60, 0]))
        for side in (0, 1):
            saved = page.locator("#length").inner_text()
            page.locator(".handle.tail").nth(side).hover()
            page.mouse.down()
            page.mouse.move(*on_screen(page, side, project(side, middle)[0]))
            page.mouse.up()
            expect(page.locator("#length")).not_to_have_text(saved)
        assert float(page.locator("#length").inner_text()) == pytest.approx(150, rel=0.03)

        # The list is refreshed after each edit, and its reply may come in the middle of the next.
        held = []
        page.route("**/api/lengths", lambda route: held.append(route))
        page.keyboard.press("Control+z")
        page.get_by_text("Undone").wait_for()
        page.keyboard.press("Control+y")
        while not held:
            page.wait_for_timeout(20)
        page.get_by_text("Redone").wait_for()
        page.keyboard.press("m")
        for point in FAR.ends(0):
            page.mouse.click(*on_screen(page, 0, point))
        with page.expect_response("**/api/lengths"):
            page.unroute_all()
        expect(page.locator(".epipolar")).to_have_count(2)
        for point in FAR.ends(1):
            page.mouse.click(*on_screen(page, 1, point))
        page.get_by_role("combobox", name="Species").fill("bream")
        page.keyboard.press("Enter")
        expect(fish).to_have_count(3)
        expect(page.locator(".details h2")).to_have_text("bream")
        page.keyboard.press("Delete")
        expect(fish).to_have_count(2)
        page.keyboard.press("Control+z")
        expect(fish).to_have_count(3)
        page.get_by_role("button", name="Saved · tables up to date").wait_for(timeout=60_000)
    assert not errors

    def measured():
        rows = table(out / "lengths.csv")
        assert {row["measured_by"] for row in rows} == {"user"}
        return sorted((float(row["length_mm"]), bool(row["track"])) for row in rows)

    halved, missed = pytest.approx(150, rel=0.03), pytest.approx(380, rel=0.03)
    assert measured() == [(halved, True), (missed, False)]
    assert stereo_survey() == 0  # At this threshold the missed fish counts, and is measured once.
    assert measured() == [(halved, True), (missed, True)]
