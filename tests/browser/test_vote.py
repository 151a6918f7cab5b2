"""TaBR's blind vote, from the node's button to its totals."""

import io
import json

import pytest
from PIL import Image
from playwright.sync_api import expect

from support.server import Graph, RunFailed, comfyui

COUNT, RED, BLUE = 6, 0xFF0000, 0x0000FF
NAMES = {"name_a": "<i>Rubens</i>", "name_b": "Monet"}


def comparison(shade):
    """The first set is red and larger; the second is blue."""
    graph = Graph()
    sets = zip(("originals", "images_a", "images_b"), (shade, RED, BLUE), (64, 96, 48))
    images = {key: graph.EmptyImage(width=n, height=n, batch_size=COUNT, color=color)[0] for key, color, n in sets}
    return graph, graph.FiboTaBR(**images, **NAMES, dino_model="none")


def test_votes_are_blind_counted_and_kept(artist, comfy, comfyui_root, request, tmp_path):
    graph, node = comparison(int("canvas" in request.node.name))
    artist.page.evaluate("(prompt) => app.loadApiJson(prompt, 'vote')", graph)
    artist.command("Comfy.Canvas.FitView")
    artist.queue()
    artist.reload()
    with artist.context.expect_page() as opened:
        artist.page.get_by_role("button", name="Open the blind vote").click()
    page, traffic = opened.value, []
    expect(page.get_by_role("status")).to_contain_text("0 of")
    page.wait_for_load_state("networkidle")
    page.on("response", traffic.append)
    page.reload()

    def red_side():
        left, right = (page.request.get(page.locator(side).get_attribute("src")) for side in ("#left", "#right"))
        assert {*left.headers} == {*right.headers} and not {"etag", "last-modified"} & {*left.headers}
        images = [Image.open(io.BytesIO(reply.body())) for reply in (left, right)]
        assert images[0].size == images[1].size and not images[0].info
        return "ArrowLeft" if images[0].getpixel((0, 0))[0] else "ArrowRight"

    sides, other = [], {"ArrowLeft": "ArrowRight", "ArrowRight": "ArrowLeft"}
    for number, wish in enumerate(["red", "blue", "red", "draw", "red", "red"]):
        expect(page.get_by_role("status")).to_have_text(f"{number} of {COUNT} cast")
        sides.append(red_side())
        if number == 1:  # a slip, taken back
            page.locator("button[value=left]").click()
            expect(page.get_by_role("status")).to_contain_text("2 of")
            page.locator("button[value=left]").dispatch_event("click", {"detail": 2})  # of a double click
            page.wait_for_timeout(300)
            page.keyboard.press("Backspace")
            expect(page.get_by_role("status")).to_contain_text("1 of")
        if number == COUNT - 1:
            sent = [r.url + r.text() for r in traffic if "image" not in r.headers["content-type"]]
            assert not any(name in text for name in ("Rubens", "Monet", " wins") for text in [page.content(), *sent])
        page.keyboard.press({"red": sides[-1], "blue": other[sides[-1]], "draw": "ArrowDown"}[wish])
    assert sides.count("ArrowLeft") == COUNT / 2
    rows = ["<i>Rubens</i> wins4 of 667%30% to 90%", "Monet wins1 of 617%3% to 56%", "Draws1 of 617%3% to 56%"]
    expect(page.locator("tbody tr")).to_have_text(rows)
    study = page.url.split("=")[-1]
    page.close()
    with pytest.raises(RunFailed, match="not a vote"):
        comfy.request(f"/fibo/vote/{study}", {"question": 0, "choice": "a"})

    if "canvas" in request.node.name:
        with comfyui(comfyui_root, tmp_path, "--cpu", "--output-directory", comfy.base / "output") as restarted:
            assert "<i>Rubens</i> wins: 4 of 6, 67%" in json.dumps(restarted.run(graph)[node])


def test_without_originals_the_vote_asks_for_a_preference(artist, comfy):
    graph, width = Graph(), 64 if artist.renderer == "canvas" else 48  # the same images would find their votes
    sets = {
        key: graph.EmptyImage(width=width, height=64, batch_size=1, color=c)[0]
        for key, c in (("images_a", RED), ("images_b", BLUE))
    }
    node = graph.FiboTaBR(**sets, captions=graph.PrimitiveString(value="<b>a square</b>")[0], **NAMES)
    artist.page.evaluate("(prompt) => app.loadApiJson(prompt, 'prefer')", graph)
    artist.command("Comfy.Canvas.FitView")
    artist.queue()
    with artist.context.expect_page() as opened:
        artist.page.get_by_role("button", name="Open the blind vote").click()
    page = opened.value
    expect(page.get_by_role("heading")).to_have_text("Which image do you prefer?")
    expect(page.locator("#caption")).to_have_text("<b>a square</b>")
    expect(page.locator("img:visible")).to_have_count(2)
    left = Image.open(io.BytesIO(page.request.get(page.locator("#left").get_attribute("src")).body()))
    page.keyboard.press("ArrowLeft" if left.getpixel((0, 0))[2] else "ArrowRight")
    expect(page.get_by_role("row").filter(has_text="Monet")).to_contain_text("1 of 1")
    page.close()
    assert "1 of 1 cast" in comfy.run(graph)[node]["text"][0]
