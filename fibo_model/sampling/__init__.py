"""From a caption to an image outside ComfyUI, and the sizes and schedule that both fronts share."""
