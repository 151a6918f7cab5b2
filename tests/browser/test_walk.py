"""A seeded random walk over two workflow tabs. Each render's caption must be the one that its own editor showed."""

import json
import os
import re
from dataclasses import dataclass
from random import Random
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from fibo_model.demo.scenes import random_scene
from fibo_model.demo.wording import describe
from support.browser import editor_template, set_saved

WEIGHTS = {"edit": 3, "link": 3, "unlink": 2, "bring": 2, "run": 5, "switch": 3, "undo": 2, "undo_in_comfyui": 2}


@dataclass
class Tab:
    name: str
    shown: dict


class Walk:
    def __init__(self, artist, seed):
        self.artist, self.rng, self.tabs, id = artist, Random(seed), [], str(uuid4())
        for letter in "AB":
            self.tabs.insert(0, Tab(f"{letter}-{uuid4().hex[:4]}", {}))
            workflow = editor_template(json.dumps(self.caption()))
            set_saved(workflow, "FiboEmptyLatent", 1, 32, 32)
            artist.open_tab(workflow | {"id": id}, self.tab.name)
            self.tab.shown = artist.shown()

    @property
    def tab(self):
        return self.tabs[0]

    def caption(self):
        """It names its tab, and is like no earlier one."""
        return describe(random_scene(self.rng)) | {"context": f"{self.tab.name} {self.rng.random()}"}

    def stays(self):
        assert self.artist.shown() == self.tab.shown

    def changes(self):
        self.tab.shown = self.artist.shown()
        assert self.tab.shown["context"].startswith(self.tab.name)

    def edit(self):
        self.artist.editor.locator(".fe-marker").first.press(self.rng.choice(["ArrowUp", "ArrowDown", "ArrowLeft"]))
        self.changes()

    def link(self):
        self.artist.link(self.caption())
        self.stays()

    def unlink(self):
        self.artist.unlink()
        self.stays()

    def bring(self):
        self.artist.editor.focus()
        self.artist.paste(json.dumps(caption := self.caption()))
        expect(self.artist.field("Caption as JSON")).to_have_value(re.compile(caption["context"]))
        self.tab.shown = caption
        self.stays()

    def run(self):
        """Half of the time, it ends while the other tab is on the screen."""
        waiting = self.artist.editor.get_by_text("Run to load").is_visible()
        run, away = self.artist.start(), self.rng.random() < 0.5
        if away:
            self.switch()
        history = self.artist.wait_for(run)
        if away:
            self.stays()
            self.switch(check=False)
        caption = self.artist.rendered_caption(history)
        if waiting:
            expect(self.artist.editor.get_by_text("Run to load")).to_be_hidden()
        self.changes() if waiting else self.stays()
        assert caption == self.tab.shown
        name = next(output for output in history["outputs"].values() if "fibo_captions" in output)["images"][0]
        expect(self.artist.editor.locator(f".fe-thumb img[src*='{name['filename']}']")).to_have_count(1)

    def switch(self, check=True):
        self.tabs.reverse()
        self.artist.switch_to(self.tab.name)
        if check:
            self.stays()

    def undo(self):
        self.artist.editor.press("Control+z")
        self.changes()

    def undo_in_comfyui(self):
        self.artist.let_comfyui_store()  # an earlier undo is lost at a reload, whatever the node
        self.artist.page.evaluate("app.extensionManager.workflow.activeWorkflow.changeTracker.undo()")
        self.changes()

    def reload(self):
        self.artist.reload()
        self.stays()


@pytest.mark.both_renderers
def test_each_render_has_the_caption_that_its_own_editor_showed(artist, request):
    steps = int(os.environ.get("WALK_STEPS", 18))
    walk = Walk(artist, f"{request.node.name} {steps}")
    moves = walk.rng.choices([*WEIGHTS], [*WEIGHTS.values()], k=steps)
    for number, move in enumerate(moves):
        print(number, move)
        getattr(walk, move)()
        if number % 24 == 15:
            walk.reload()
    for move in (walk.run, walk.switch, walk.run):
        move()
