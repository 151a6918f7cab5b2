from uuid import uuid4

import pytest
from playwright.sync_api import expect

from support.browser import BLANK, RENDERERS, Artist, chromium, find_chromium

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def browser():
    """Closed after these tests, since an idle ComfyUI page takes a seventh of a core."""
    if not find_chromium():
        pytest.skip("no Chromium or Chrome on PATH; install one, or set CHROMIUM")
    with chromium() as running:
        yield running


@pytest.fixture(scope="package")
def artists(browser, comfy):
    """One page for each renderer, opened when a test first needs it."""
    pages = {}
    yield lambda renderer: pages.get(renderer) or pages.setdefault(renderer, Artist(browser, comfy, renderer))
    for page in pages.values():
        page.close()


def pytest_generate_tests(metafunc):
    """A test of what the renderers do differently is marked `both_renderers`."""
    if "artist" in metafunc.fixturenames:
        both = metafunc.definition.get_closest_marker("both_renderers") or metafunc.config.getoption("--frontend")
        metafunc.parametrize("artist", RENDERERS if both else RENDERERS[:1], indirect=True)


@pytest.fixture
def artist(request, artists, comfy):
    artist = artists(request.param)
    comfy.request("/settings", {"Comfy.VueNodes.Enabled": request.param == "nodes2"})  # for a reload
    yield artist
    artist.page.unroute_all(behavior="ignoreErrors")
    artist.page.evaluate("document.querySelectorAll('dialog[open]').forEach((each) => each.close())")  # of a failure
    artist.open_tab(BLANK, uuid4().hex[:6])
    artist.close_other_tabs()
    errors, artist.errors[:] = artist.errors[:], []
    assert errors == []
