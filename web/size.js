// Keeps FIBO Empty Latent's widgets in step: a trained size fills in the sides, and changing a side makes it custom.
import { app } from "../../scripts/app.js";
import { after, widgetOf } from "./shared.js";

app.registerExtension({
  name: "fibo.size",
  nodeCreated(node) {
    if (node.comfyClass !== "FiboEmptyLatent") return;
    const [size, width, height] = ["size", "width", "height"].map((name) => widgetOf(node, name));
    after(size, "callback", () => {
      if (size.value !== "custom") [width.value, height.value] = size.value.split("x").map(Number);
    });
    for (const side of [width, height]) {
      after(side, "callback", () => {
        if (size.value !== `${width.value}x${height.value}`) size.value = "custom";
      });
    }
  },
});
