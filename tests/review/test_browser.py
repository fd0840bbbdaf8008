"""The app's main paths, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.helpers import table
from tests.survey.made_up import STILL, VIDEO

expect.set_options(timeout=60_000)


@pytest.fixture
def page(browser, address):
    """The overview. A test fails on any script error, and on a request to another site."""
    problems = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.on("weberror", lambda error: problems.append(error.error))
        context.on("request", lambda one: one.url.startswith(address) or problems.append(one.url))
        page = context.new_page()
        page.goto(address)
        expect(page.locator("tbody th")).to_have_text([VIDEO, STILL])
        yield page
    assert not problems


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def on_screen(page, x, y):
    script = """([x, y]) => {
        const point = new DOMPoint(x, y).matrixTransform(
            document.querySelector('.viewer > svg').getScreenCTM());
        return [point.x, point.y];
    }"""
    return page.evaluate(script, [x, y])


def test_a_frame_is_corrected_by_mouse_and_every_tab_shows_it(page, out):
    page.locator(".chip").first.click()
    count = page.locator("#count")
    expect(count).to_have_text("3")
    second = page.context.new_page()
    second.goto(page.url)

    page.mouse.click(*on_screen(page, 140, 20))
    expect(count).to_have_text("4")
    page.mouse.move(*on_screen(page, 120, 40))
    page.mouse.down()
    page.mouse.move(*on_screen(page, 150, 55))
    page.mouse.up()
    expect(count).to_have_text("5")
    page.mouse.click(*on_screen(page, 135, 48))
    page.get_by_role("button", name="Split").click()
    expect(page.locator(".own .badge")).to_have_text(list("123456"))
    page.get_by_role("button", name="Undo").click()
    expect(count).to_have_text("5")
    expect(second.locator("#count")).to_have_text("5")

    page.reload()
    expect(count).to_have_text("5")
    press(page, "v")
    expect(page.locator(".name")).to_have_text(STILL)
    page.locator(".status").click()
    expect(page.locator(".status")).to_contain_text("up to date")
    row = table(out / "maxn.csv")[0]
    assert [row[k] for k in ("maxn", "maxn_auto", "verified_by")] == ["5", "3", "Kim"]


def test_a_survey_is_verified_by_keyboard(page):
    press(page, "3")
    count, where = page.locator("#count"), page.locator("#where")
    expect(count).to_have_text("3")
    before = where.inner_text()
    press(page, "ArrowRight")
    expect(where).not_to_have_text(before)
    press(page, "ArrowLeft", "e", "+", "0", "Space")
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    press(page, "Space", "j", "Delete")
    expect(count).to_have_text("2")
    expect(where).to_have_text(before)
    press(page, "Control+z")
    expect(count).to_have_text("3")
    press(page, "a", "Shift+ArrowRight", "Shift+ArrowRight", "Enter", "Escape")
    expect(count).to_have_text("4")
    press(page, "v")
    expect(page.locator(".name")).to_have_text(STILL)
    press(page, "Enter")
    expect(page.locator("h1")).to_have_text("Every MaxN is verified")
    press(page, "5")
    expect(page.locator("tbody tr").first).to_contain_text("Verified a MaxN of 2 for fish")
    expect(page.locator(".undone")).to_contain_text("Deleted a fish")
    press(page, "4")
    expect(page.get_by_text("2 confirmed frames to learn from")).to_be_visible()


def test_species_are_named_as_text_and_suggestions_are_accepted(page):
    name = "<img src=x> 'cod'"
    press(page, "Enter")
    expect(page.get_by_role("combobox")).to_be_focused()
    page.locator(".card[data-track='1']").click()
    page.keyboard.type(f"{name}\n")
    expect(page.locator(".card[data-track='1']")).to_contain_text(name)
    page.locator(".card[data-track='2']").click()
    page.keyboard.type("unid\n")
    expect(page.locator(".card[data-track='3']")).to_contain_text(f"% {name}")
    page.get_by_role("link", name=name).click()
    expect(page.locator(".card")).to_have_count(3)
    page.locator(".card[data-track='6']").click()
    page.get_by_role("button", name="Not a fish").click()
    expect(page.get_by_role("button", name="Accept 2")).to_be_visible()
    press(page, "Shift+Enter")
    expect(page.locator(".sidebar .count.good")).to_have_text(["✓ 3", "✓ 1", "✓ 1"])


def test_moved_footage_is_found_again(page, tmp_path):
    (tmp_path / "data").rename(tmp_path / "elsewhere")
    press(page, "3")
    expect(page.locator(".notice")).to_contain_text("has moved")
    page.get_by_role("button", name="Find the footage").click()
    page.keyboard.type(f"{tmp_path / 'out'}\n")
    expect(page.locator("dialog")).to_contain_text("None of the survey's missing files")
    page.get_by_role("textbox").fill(str(tmp_path / "elsewhere"))
    press(page, "Enter")
    expect(page.locator(".own .badge")).to_have_count(3)
