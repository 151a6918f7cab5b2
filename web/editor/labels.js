// Puts each marker's label at its top, or on the nearest line where it covers no other.

/**
 * @param {HTMLElement} stage
 * @param {{ element: HTMLElement, label: HTMLElement }[]} markers
 */
export function placeLabels(stage, markers) {
  const [frameWidth, frameHeight] = [stage.clientWidth, stage.clientHeight];
  const taken = [];
  for (const { element, label } of markers) {
    const [width, height] = [label.offsetWidth + 1, label.offsetHeight + 1];
    const left = Math.max(Math.min(element.offsetLeft + (element.offsetWidth - width) / 2, frameWidth - width), 0);
    const wanted = Math.max(element.offsetTop - height, 0);
    const isFree = (top) =>
      top >= 0 &&
      top + height <= frameHeight &&
      taken.every((box) => box.right <= left || left + width <= box.left || Math.abs(box.top - top) >= height);
    const lines = Array.from({ length: 40 }, (_, n) => wanted + Math.ceil(n / 2) * (n % 2 ? height : -height));
    const top = lines.find(isFree);
    if (top !== undefined) taken.push({ left, right: left + width, top });
    Object.assign(label.style, { left: `${left}px`, top: `${top}px`, visibility: top === undefined ? "hidden" : "" });
  }
}
