/** A frame that can be zoomed and enhanced, with shapes drawn over it in the source's pixels. */

import { call, ServerError } from "./api.js";
import { ask, button, fill, h, svg, toast } from "./dom.js";

/** @import { Box } from "./api.js" */
/** @typedef {[number, number]} Point */

const MAX_ZOOM = 16;
const MIN_DRAG = 6; // Screen pixels. A shorter drag is a click.

/** Stretches each channel over its range, which removes haze and colour cast. @param {OffscreenCanvas} canvas */
function stretch(canvas) {
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const image = context.getImageData(0, 0, canvas.width, canvas.height);
  const { data } = image;
  for (let channel = 0; channel < 3; channel++) {
    const sample = data.filter((_, index) => index % 148 === channel).sort();
    const [low, high] = [0.005, 0.995].map((share) => sample[Math.floor(share * sample.length)]);
    const range = Math.max(high - low, 40);
    const table = Uint8ClampedArray.from({ length: 256 }, (_, value) => {
      return 255 * Math.max((value - low) / range, 0) ** 0.85;
    });
    for (let index = channel; index < data.length; index += 4) data[index] = table[data[index]];
  }
  context.putImageData(image, 0, 0);
  return canvas;
}

/** The outline of a fish, or else its box. @param {{box: Box, outline: number[]}} fish */
export function shape({ box: [x, y, width, height], outline }) {
  if (outline.length) return svg("polygon", { points: outline.join(" ") });
  return svg("rect", { x, y, width, height, rx: Math.min(width, height) / 8 });
}

/** What to show in place of a picture that failed. @param {unknown} error @param {() => unknown} retry */
export function pictureProblem(error, retry) {
  const locate = () =>
    ask("Find the footage", "Type or paste the folder that holds it now.", "", async (folder) => {
      const { found } = await call("locate", { folder });
      toast(`Found ${found} of the survey's files.`);
      retry();
    });
  const isMoved = error instanceof ServerError && error.isMoved;
  return h(
    "div",
    { class: "notice" },
    h("p", {}, /** @type {Error} */ (error).message),
    isMoved && button("Find the footage…", "", locate, { class: "primary" }),
  );
}

export class Viewer {
  #canvas = h("canvas");
  #shapes = svg("g");
  #dragBox = svg("rect", { class: "drag" });
  #overlay = svg("svg", {}, this.#shapes, this.#dragBox);
  #notice = h("div");
  element = h("div", { class: "viewer" }, this.#canvas, this.#overlay, this.#notice);
  /** @type {ImageBitmap | undefined} */
  #picture;
  /** @type {OffscreenCanvas | undefined} */
  #enhanced;
  #size = [1, 1];
  #zoom = 1;
  #centre = [0.5, 0.5];
  isEnhanced = false;

  /**
   * @param {object} handlers
   * @param {(scale: number) => SVGElement[]} handlers.draw `scale` is screen pixels for each of the source's.
   * @param {(point: Point, event: PointerEvent) => unknown} handlers.onClick
   * @param {(box: Box) => unknown} handlers.onBox
   */
  constructor(handlers) {
    this.handlers = handlers;
    new ResizeObserver(() => this.redraw()).observe(this.element);
    this.#overlay.addEventListener("pointerdown", (event) => this.#drag(event));
    this.#overlay.addEventListener("contextmenu", (event) => event.preventDefault());
    this.#overlay.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 400), this.#pointAt(event));
    });
  }

  /** @param {ImageBitmap | HTMLElement} picture Or why there is none. @param {number[]} size The source's height and width. */
  show(picture, [height, width]) {
    const isPicture = picture instanceof ImageBitmap;
    this.#picture?.close();
    this.#picture = isPicture ? picture : undefined;
    this.#enhanced = undefined;
    this.#size = [width, height];
    fill(this.#notice, !isPicture && picture);
    this.redraw();
  }

  get hasPicture() {
    return Boolean(this.#picture);
  }

  /** Screen pixels for each pixel of the source. */
  get scale() {
    const { clientWidth, clientHeight } = this.element;
    return this.#zoom * Math.min(clientWidth / this.#size[0], clientHeight / this.#size[1]);
  }

  /** The part of the source that is in view. @returns {Box} */
  get view() {
    const sides = [this.element.clientWidth / this.scale, this.element.clientHeight / this.scale];
    const [x, y] = sides.map((side, axis) => {
      const half = Math.min(side / this.#size[axis] / 2, 0.5);
      this.#centre[axis] = Math.min(Math.max(this.#centre[axis], half), 1 - half);
      return this.#centre[axis] * this.#size[axis] - side / 2;
    });
    return [x, y, sides[0], sides[1]];
  }

  /** @param {number} factor @param {number[]} [fixed] The point that stays in its place. */
  zoomBy(factor, fixed) {
    const before = this.#zoom;
    this.#zoom = Math.min(Math.max(before * factor, 1), MAX_ZOOM);
    this.#centre = this.#centre.map((centre, axis) => {
      const anchor = fixed ? fixed[axis] / this.#size[axis] : centre;
      return anchor + ((centre - anchor) * before) / this.#zoom;
    });
    this.redraw();
  }

  /** @param {number[]} offset In screen pixels. */
  pan(offset) {
    this.#centre = this.#centre.map((c, axis) => c + offset[axis] / this.scale / this.#size[axis]);
    this.redraw();
  }

  /** Centres a point if it is out of view. @param {number[]} point */
  reveal(point) {
    const { view } = this;
    if (point.every((at, axis) => at > view[axis] && at < view[axis] + view[axis + 2])) return;
    this.#centre = point.map((at, axis) => at / this.#size[axis]);
  }

  redraw() {
    const { clientWidth, clientHeight } = this.element;
    if (!clientWidth || !clientHeight) return;
    const { view, scale } = this;
    this.#canvas.width = clientWidth * devicePixelRatio;
    this.#canvas.height = clientHeight * devicePixelRatio;
    this.#overlay.setAttribute("viewBox", view.join(" "));
    fill(this.#shapes, ...(this.#picture ? this.handlers.draw(scale) : []));
    if (!this.#picture) return;
    if (this.isEnhanced && !this.#enhanced) {
      const copy = new OffscreenCanvas(this.#picture.width, this.#picture.height);
      copy.getContext("2d", { willReadFrequently: true })?.drawImage(this.#picture, 0, 0);
      this.#enhanced = stretch(copy);
    }
    const context = /** @type {CanvasRenderingContext2D} */ (this.#canvas.getContext("2d"));
    context.imageSmoothingQuality = "high";
    context.scale(scale * devicePixelRatio, scale * devicePixelRatio);
    const shown = (this.isEnhanced && this.#enhanced) || this.#picture;
    context.drawImage(shown, -view[0], -view[1], this.#size[0], this.#size[1]);
  }

  /** @param {MouseEvent} event @returns {Point} */
  #pointAt({ clientX, clientY }) {
    const [{ left, top }, { view, scale }] = [this.element.getBoundingClientRect(), this];
    return [view[0] + (clientX - left) / scale, view[1] + (clientY - top) / scale];
  }

  /** @param {Box} box */
  #showDrag([x, y, width, height]) {
    for (const [name, value] of Object.entries({ x, y, width, height })) {
      this.#dragBox.setAttribute(name, `${value}`);
    }
  }

  /** The left button clicks or draws a box, and any other pans. @param {PointerEvent} down */
  #drag(down) {
    if (!this.#picture) return;
    const [start, dragging] = [this.#pointAt(down), new AbortController()];
    const isPanning = down.button !== 0 || down.altKey;
    /** @param {PointerEvent} event @returns {Box} */
    const boxTo = (event) => {
      const [x, y] = this.#pointAt(event);
      const corner = /** @type {Point} */ ([Math.min(x, start[0]), Math.min(y, start[1])]);
      return [...corner, Math.abs(x - start[0]), Math.abs(y - start[1])];
    };
    /** @param {"pointermove" | "pointerup" | "lostpointercapture"} type @param {(event: PointerEvent) => unknown} listener */
    const on = (type, listener) => {
      this.#overlay.addEventListener(type, listener, { signal: dragging.signal });
    };
    this.#overlay.setPointerCapture(down.pointerId);
    on("pointermove", (event) => {
      if (isPanning) this.pan([-event.movementX, -event.movementY]);
      else this.#showDrag(boxTo(event));
    });
    on("pointerup", (event) => {
      const box = boxTo(event);
      const isInside = start.every((at, axis) => at >= 0 && at <= this.#size[axis]);
      if (isPanning) return;
      if (Math.max(box[2], box[3]) * this.scale >= MIN_DRAG) this.handlers.onBox(box);
      else if (isInside) this.handlers.onClick(start, event);
    });
    on("lostpointercapture", () => {
      dragging.abort();
      this.#showDrag([0, 0, 0, 0]);
    });
  }
}
