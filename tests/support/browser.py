"""ComfyUI in Chromium, used as an artist would."""

import json
import os
import shutil
from contextlib import contextmanager

from fibo_model.caption import tidy
from fibo_model.caption.schema import THRESHOLDS
from support.server import ROOT

RENDERERS = ("canvas", "nodes2")
BLANK = {"nodes": [], "links": [], "version": 0.4}
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
FLAGS += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]  # no other host
MEMORY = "async () => import((await app.api.getExtensions()).find((url) => url.endsWith('/results/memory.js')))"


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


def set_saved(workflow, kind, start, *values):
    """Widgets' values by place. Newer frontends would prefer the copies by name, so those go."""
    node = next(node for node in workflow["nodes"] if node["type"] == kind)
    node["widgets_values"][start : start + len(values)] = values
    node.pop("widgets_values_named", None)


def editor_template(state=None, redraws=False):
    """Unless it `redraws`, it is the editor and a plain render, as 0.2.0 shipped it."""
    released = json.loads((ROOT / "tests" / "released" / "0.2.0" / "fibo_editor.json").read_bytes())
    workflow = template("fibo_editor") if redraws else released
    if state is not None:
        set_saved(workflow, "FiboCaptionEditor", 0, state)
    return workflow


class Artist:
    def __init__(self, browser, server, renderer="canvas", theme="dark", scale=1):
        settings = {"Comfy.TutorialCompleted": True, "Comfy.VueNodes.Enabled": renderer == "nodes2"}
        settings |= {"Comfy.OnboardingCoachmarks.Seen": ["appMode"], "Comfy.Appearance.DisableAnimations": True}
        server.request("/settings", settings | {"Comfy.ColorPalette": theme, "Comfy.Minimap.Visible": False})
        self.server, self.renderer, self.errors = server, renderer, []
        self.context = browser.new_context(viewport={"width": 1366, "height": 768}, device_scale_factor=scale)
        self.context.grant_permissions(["clipboard-read", "clipboard-write"])
        self.page = self.context.new_page()
        self.page.set_default_timeout(30_000)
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

    def open_tab(self, workflow, name):
        """As the list of templates does."""
        code = "([workflow, name]) => app.loadGraphData(workflow, true, true, name, { openSource: 'template' })"
        self.page.evaluate(code, [workflow, name])

    def switch_to(self, name):
        self.page.locator(".workflow-tabs .workflow-label").get_by_text(name, exact=True).click()
        self.page.wait_for_function(
            "name => (w => w.filename === name && !w.changeTracker.constructor.isLoadingGraph)"
            "(app.extensionManager.workflow.activeWorkflow)",
            arg=name,
        )
        self.settle()

    def close_other_tabs(self):
        self.page.evaluate("""async () => {
          const tabs = app.extensionManager.workflow;
          for (const tab of [...tabs.openWorkflows]) if (!tabs.isActive(tab)) await tabs.closeWorkflow(tab);
        }""")

    def command(self, name):
        self.page.evaluate("name => void app.extensionManager.command.execute(name)", name)

    def settle(self):
        """Until every editor shows what a run would take."""
        self.page.evaluate("async () => (await new Promise((done) => setTimeout(done, 30)), await app.graphToPrompt())")

    def let_comfyui_store(self):
        self.page.evaluate("app.extensionManager.workflow.activeWorkflow.changeTracker.captureCanvasState()")
        self.page.wait_for_timeout(700)  # ComfyUI's own pause before it stores the workflow

    def reload(self):
        self.let_comfyui_store()
        name = self.page.evaluate("app.extensionManager.workflow.activeWorkflow.filename")
        self.page.reload()
        self.ready()
        self.page.wait_for_function("n => app.extensionManager.workflow.activeWorkflow.filename === n", arg=name)

    def on_node(self, kind, code, argument=None):
        """Run `code`, an expression of `node` and `argument`, on the first node with this type or title."""
        find = f"app.rootGraph.nodes.find((each) => [each.type, each.title].includes({json.dumps(kind)}))"
        return self.page.evaluate(f"argument => {{ const node = {find}; return {code}; }}", argument)

    def set_widget(self, kind, name, value):
        self.on_node(
            kind, f"void (node.widgets.find((each) => each.name === {json.dumps(name)}).value = argument)", value
        )

    def set_widgets(self, kind, **values):
        for name, value in values.items():
            self.set_widget(kind, name, value)

    def press_widget(self, kind, name):
        if self.renderer == "nodes2":
            return self.page.get_by_role("button", name=name).click()
        top = "node.widgets.find((each) => each.name === argument).y"
        where = f"app.canvasPosToClientPos([node.pos[0] + 99, node.pos[1] + {top} + 9])"
        self.page.mouse.click(*self.on_node(kind, where, name))

    def make_quick(self):
        """One step of the demo model, on a tiny picture."""
        self.set_widget("FiboLoader", "model", "demo")
        self.on_node(
            "FiboLoader",
            "app.rootGraph.nodes.flatMap((n) => n.widgets ?? []).forEach("
            "(w) => ['steps', 'cfg'].includes(w.name) && (w.value = 1))",
        )
        if self.on_node("FiboEmptyLatent", "Boolean(node)"):
            self.set_widgets("FiboEmptyLatent", size="custom", width=32, height=32)

    def open_editor(self, state=None, upstream=None, redraws=False):
        """The editor template; with `upstream`, fed that caption by a text node."""
        self.load(editor_template(state, redraws))
        self.settle()
        if upstream is not None:
            self.link(upstream)

    def link(self, caption):
        """A new text node, in place of any earlier one."""
        code = """(text) => {
          const graph = app.rootGraph, source = LiteGraph.createNode("PrimitiveStringMultiline");
          const earlier = graph.nodes.find((each) => each.type === source.type);
          source.pos = [-900, 0];
          graph.add(source);
          source.widgets[0].value = text;
          source.connect(0, graph.nodes.find((each) => each.type === "FiboCaptionEditor"), "caption");
          if (earlier) graph.remove(earlier);
        }"""
        self.page.evaluate(code, json.dumps(caption))
        self.settle()

    def unlink(self):
        self.on_node("FiboCaptionEditor", "void node.disconnectInput(node.findInputSlot('caption'))")
        self.settle()

    def paste(self, text):
        self.page.evaluate("text => navigator.clipboard.writeText(text)", text)
        self.page.keyboard.press("Control+v")

    def shown(self):
        """The caption on the screen."""
        self.settle()
        if not self.field("Caption as JSON").count():
            self.tab("JSON")
        return tidy(json.loads(self.field("Caption as JSON").input_value()))

    def status(self, text):
        return self.page.locator(".fe-status:visible", has_text=text)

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

    def start(self):
        """Press Run, and return the run's id."""
        with self.page.expect_response(lambda r: r.request.method == "POST" and r.url.endswith("/prompt")) as reply:
            self.page.get_by_test_id("queue-button").click()
        return reply.value.json()["prompt_id"]

    def wait_for(self, run, outcome="success"):
        """Its history, once the page has heard of its end."""
        while run not in (history := self.server.request(f"/history/{run}")):
            self.page.wait_for_timeout(30)
        assert history[run]["status"]["status_str"] == outcome, history[run]["status"]
        self.page.wait_for_timeout(60)
        if self.page.url != "about:blank":
            has_ended = "([memory, run]) => !memory.remembered.some((workflow) => run in workflow.runs)"
            self.page.wait_for_function(has_ended, arg=[self.page.evaluate_handle(MEMORY), run], polling=30)
            self.settle()
        return history[run]

    def queue(self):
        return self.wait_for(self.start())

    def picture_of(self, run):
        return self.server.pictures(next(output for output in run["outputs"].values() if "fibo_captions" in output))[0]

    def render(self):
        return self.picture_of(self.queue())

    def rendered_caption(self, run=None):
        """Without the scores that the encoder adds."""
        caption = json.loads(self.picture_of(run or self.queue()).info["fibo_caption"])
        return tidy(caption | {"aesthetics": caption["aesthetics"] | dict.fromkeys(THRESHOLDS)})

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
