"""ComfyUI in Chromium, used as an artist would."""

import json
import os
import shutil
from contextlib import contextmanager

from support.server import ROOT

RENDERERS = ("canvas", "nodes2")
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def find_chromium():
    names = (os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome", "chrome", "msedge")
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)
        yield browser
        browser.close()


def template(name):
    return json.loads((ROOT / "workflows" / f"{name}.json").read_text(encoding="utf-8"))


class Artist:
    def __init__(self, browser, server, renderer="canvas", theme="dark", scale=1):
        settings = {"Comfy.TutorialCompleted": True, "Comfy.VueNodes.Enabled": renderer == "nodes2"}
        server.request("/settings", settings | {"Comfy.ColorPalette": theme, "Comfy.Minimap.Visible": False})
        self.server, self.errors = server, []
        self.context = browser.new_context(viewport={"width": 1700, "height": 1000}, device_scale_factor=scale)
        self.context.route(
            lambda url: url.startswith("http") and server.address not in url, lambda route: route.abort()
        )
        self.context.grant_permissions(["clipboard-read", "clipboard-write"])
        self.page = self.context.new_page()
        self.page.set_default_timeout(60_000)
        self.page.on(
            "pageerror", lambda error: "ComfyUI-FIBO" in (error.stack or "") and self.errors.append(error.stack)
        )
        self.page.on("dialog", lambda dialog: dialog.accept())
        self.editor = self.page.locator(".fe-root").first
        self.page.goto(f"http://{server.address}")
        self.ready()

    def ready(self):
        self.page.wait_for_function(
            "() => window.app?.extensionManager?.workflow?.activeWorkflow && window.app.rootGraph"
        )

    def close(self):
        self.context.close()

    def load(self, workflow):
        code = """async (workflow) => {
          const tab = app.extensionManager.workflow.activeWorkflow;
          await app.loadGraphData({ ...workflow, id: crypto.randomUUID() }, true, false, tab);
          Object.assign(app.canvas.ds, workflow.extra.ds);
          app.canvas.setDirty(true, true);
        }"""
        self.page.evaluate(code, workflow)

    def on_node(self, kind, code, argument=None):
        """Run `code`, an expression of `node` and `argument`, on the first node of a kind."""
        find = f"app.rootGraph.nodes.find((each) => each.type === {json.dumps(kind)})"
        return self.page.evaluate(f"argument => {{ const node = {find}; return {code}; }}", argument)

    def set_widget(self, kind, name, value):
        self.on_node(
            kind, f"void (node.widgets.find((each) => each.name === {json.dumps(name)}).value = argument)", value
        )

    def open_editor(self, state=None, upstream=None):
        """The editor template; with `upstream`, fed that caption by a text node."""
        workflow = template("fibo_editor")
        if state is not None:
            next(node for node in workflow["nodes"] if node["type"] == "FiboCaptionEditor")["widgets_values"] = [state]
        self.load(workflow)
        self.page.wait_for_function("document.querySelector('.fe-tokens')?.textContent")
        if upstream is not None:
            link = "source.pos = [-900, 0], app.rootGraph.add(source), void source.connect(0, node, 'caption')"
            self.on_node(
                "FiboCaptionEditor", f"((source) => ({link}))(LiteGraph.createNode('PrimitiveStringMultiline'))"
            )
            self.set_upstream(upstream)

    def add_vlm(self, model):
        """For every node that takes one."""
        code = """(model) => {
          const loader = LiteGraph.createNode("FiboVLMLoader");
          [loader.pos, loader.widgets[0].value] = [[-900, 0], model];
          app.rootGraph.add(loader);
          for (const node of app.rootGraph.nodes) if (node.findInputSlot("vlm") >= 0) loader.connect(0, node, "vlm");
        }"""
        self.page.evaluate(code, model)

    def set_upstream(self, caption):
        self.set_widget("PrimitiveStringMultiline", "value", json.dumps(caption))

    def prompt(self):
        """The graph in API format."""
        return self.page.evaluate("async () => (await app.graphToPrompt()).output")

    def state(self):
        return json.loads(
            next(n for n in self.prompt().values() if n["class_type"] == "FiboCaptionEditor")["inputs"]["state"]
        )

    def queue(self):
        """Press Run, and return the run's history."""
        self.page.evaluate("""() => {
          window.ended = null;
          for (const type of ["execution_success", "execution_error"])
            app.api.addEventListener(type, ({ detail }) => (window.ended = detail.prompt_id), { once: true });
        }""")
        self.page.get_by_test_id("queue-button").click()
        run = self.page.wait_for_function("window.ended").json_value()
        while run not in (history := self.server.request(f"/history/{run}")):
            self.page.wait_for_timeout(50)
        assert history[run]["status"]["status_str"] == "success", history[run]["status"]
        return history[run]

    def render(self):
        return self.server.pictures(next(output for output in self.queue()["outputs"].values() if "images" in output))[
            0
        ]

    def tab(self, name):
        self.editor.get_by_role("tab", name=name).click()

    def field(self, label):
        return self.editor.get_by_role("textbox", name=label, exact=True)

    def button(self, name):
        return self.editor.get_by_role("button", name=name).first

    def drag(self, what, frame, x, y):
        """To a point given as fractions of `frame`."""
        start, box = what.bounding_box(), self.editor.locator(frame).bounding_box()
        self.page.mouse.move(start["x"] + start["width"] / 2, start["y"] + start["height"] / 2)
        self.page.mouse.down()
        self.page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
        self.page.mouse.up()
