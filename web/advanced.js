// Folds FIBO Train's advanced inputs in the canvas renderer, as Nodes 2.0 does by itself, and puts its curve on top.
import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "fibo.advanced",
  nodeCreated(node) {
    if (!["FiboTrain", "FiboTrainWriter"].includes(node.comfyClass)) return;
    const isLinked = ({ name }) => node.inputs.some((input) => input.widget?.name === name && input.link != null);
    for (const widget of node.widgets.filter((each) => each.options.advanced))
      Object.defineProperty(widget, "advanced", { get: () => !isLinked(widget), set() {}, configurable: true });

    const toggle = node.addWidget("button", "Advanced", null, () => node.toggleAdvanced(), { canvasOnly: true });
    toggle.serialize = toggle.options.serialize = false;
    Object.defineProperty(toggle, "label", {
      get: () => (node.showAdvanced ? "Hide advanced inputs" : "Show advanced inputs"),
      set() {},
    });
    // Only the layout changes: a workflow stores the values in the widgets' own order.
    node.getLayoutWidgets = () =>
      node.widgets
        .filter((widget) => !widget.hidden && (!widget.advanced || node.showAdvanced))
        .sort((a, b) => Number(b.name === "fibo_status") - Number(a.name === "fibo_status"));
    node.setSize([node.size[0], node.computeSize()[1]]);
  },
});
