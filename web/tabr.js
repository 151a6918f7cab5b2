// The button on FiboTaBR that opens its blind vote, in a tab of its own where no preview shows whose image is whose.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { findNode, widgetOf } from "./shared.js";

const LABEL = "Open the blind vote";
const studies = new WeakMap();

app.registerExtension({
  name: "fibo.tabr",
  setup() {
    api.addEventListener("executed", ({ detail }) => {
      const [study, node] = [detail.output?.fibo_vote?.[0], findNode(detail.node)];
      if (!study || node?.comfyClass !== "FiboTaBR") return;
      studies.set(node, study);
      if (widgetOf(node, LABEL)) return;
      const open = () =>
        window.open(new URL(`vote/index.html?study=${studies.get(node)}`, import.meta.url), "_blank", "noopener");
      node.addWidget("button", LABEL, null, open, { serialize: false }).serialize = false;
      node.setSize([node.size[0], Math.max(node.size[1], node.computeSize()[1])]);
    });
  },
});
