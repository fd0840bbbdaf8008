/** Verifying the MaxN of one species in one deployment, on the few frames that could hold it. */

import { call, link, NOT_A_FISH, picture, prefetch, UNNAMED } from "../api.js";
import { button, clock, fill, h, svg, toast } from "../dom.js";
import { pickSpecies } from "../picker.js";
import { pictureProblem, Viewer } from "../viewer.js";
import { drawCursor, drawFish, drawTimeline, ownFish } from "./verify_drawing.js";

/** @import { Box, SpeciesRow } from "../api.js" */
/** @import { Screen, Shortcut } from "../main.js" */

/**
 * @typedef {object} Fish
 * @property {number} track
 * @property {Box} box
 * @property {number[]} outline
 * @property {string} species
 * @property {boolean} isGuessed
 * @property {string} suggestion
 */

/**
 * @typedef {object} Frame
 * @property {string} file
 * @property {string} content
 * @property {number} frame
 * @property {number} time
 * @property {[number, number]} size Height and width.
 * @property {Fish[]} fish
 * @property {Fish[]} faint Detections a little under the threshold.
 * @property {number} position Along the timeline, from 0 to 1.
 * @property {number} step The distance to the next frame on the timeline.
 * @property {number} interval Seconds to the next frame.
 * @property {number[]} clip The frames around this one.
 * @property {string[]} confirmed The species whose counts are confirmed here.
 */

/** @typedef {{file: string, content: string, frame: number, position: number, time: number, count: number, chance?: number}} Place */

/**
 * @typedef {object} Plan
 * @property {string} name
 * @property {string} label
 * @property {number} index
 * @property {number} total
 * @property {string} previous
 * @property {string} next
 * @property {SpeciesRow[]} species
 * @property {number} auto
 * @property {string | null} verifiedBy
 * @property {boolean} isSettled
 * @property {Box[]} ignored
 * @property {number[]} counts
 * @property {number[]} expected The counts with faint and unnamed fish, each by its chance.
 * @property {[number, number]} span
 * @property {Place[]} confirmed Highest count first.
 * @property {Place[]} candidates Best first.
 */

/** @type {Record<string, [number, number]>} */
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const PREFETCHED = 2;

/** These outlast a screen, so that they hold from one species to the next. */
const preferences = { isEnhanced: false, hidesOutlines: false };

/** @param {{file: string, frame: number}} a @param {{file: string, frame: number}} b */
const isSame = (a, b) => a.file === b.file && a.frame === b.frame;

/** Goes to the next MaxN that is not verified. @param {object} [after] */
async function goToNextTask(after) {
  const task = await call("next_task", after);
  const address = task.deployment ? link("verify", task) : "#overview";
  if (after) location.assign(address);
  else location.replace(address);
}

class VerifyScreen {
  /** @type {Plan} */
  #plan = /** @type {any} */ (undefined);
  /** @type {Frame} The frame that edits go to. */
  #frame = /** @type {any} */ (undefined);
  /** @type {Frame | undefined} The frame on show while the clip plays. */
  #playing;
  /** @type {number | undefined} A track. */
  #selected;
  /** @type {Box | undefined} Where a fish will be added by keyboard. */
  #cursor;
  #playCount = 0;
  #isOpen = true;
  /** Steps run in order, so that a quick key never acts on a frame that has not arrived. */
  #queue = Promise.resolve();

  #viewer = new Viewer({
    draw: (scale) => this.#drawShapes(scale),
    onClick: (point, event) => this.#do(() => this.#click(point, event.shiftKey)),
    onBox: (place) => this.#do(() => this.#add(place)),
  });
  #sidebar = h("aside", { class: "sidebar" });
  #toolbar = h("div", { class: "bar" });
  #details = h("aside", { class: "details" });
  #curve = svg("svg", {
    viewBox: "0 0 1 1",
    preserveAspectRatio: "none",
    onclick: (event) => {
      const { left, width } = this.#curve.getBoundingClientRect();
      this.#do(() => this.#seek((event.clientX - left) / width));
    },
  });
  #axis = h("div", { class: "axis" });
  #timeline = h("div", { class: "timeline" }, this.#curve, this.#axis);
  element = h(
    "div",
    { class: "columns" },
    this.#sidebar,
    h("section", { class: "centre" }, this.#toolbar, this.#viewer.element, this.#timeline),
    this.#details,
  );

  /** @param {string} deployment @param {string} species */
  constructor(deployment, species) {
    this.task = { deployment, species };
    this.#viewer.isEnhanced = preferences.isEnhanced;
  }

  /** @param {() => unknown} step */
  #do(step) {
    const done = this.#queue.then(() => (this.#isOpen ? step() : undefined));
    this.#queue = done.then(
      () => {},
      (error) => toast(error.message, "error"),
    );
    return this.#queue;
  }

  refresh() {
    return this.#do(async () => {
      this.#plan = await call("plan", this.task);
      const { verifiedBy, confirmed, candidates } = this.#plan;
      if (this.#frame) {
        this.#frame = await this.#fetchFrame(this.#frame);
        this.#draw();
      } else await this.#open((verifiedBy ? confirmed[0] : candidates[0]) ?? confirmed[0]);
    });
  }

  close() {
    this.#isOpen = false;
    this.#playCount++;
  }

  /** @param {{file: string, frame: number}} place @returns {Promise<Frame>} */
  #fetchFrame({ file, frame }) {
    return call("frame", { ...this.task, file, frame });
  }

  /** @param {{file: string, frame: number}} place */
  async #open(place) {
    this.#playCount++;
    const frame = await this.#fetchFrame(place);
    const retry = () => this.#do(() => this.#open(frame));
    const image = await picture(frame).catch((error) => pictureProblem(error, retry));
    this.#frame = frame;
    this.#playing = undefined;
    this.#viewer.show(image, frame.size);
    this.#draw();
    if (!this.#places.some((one) => isSame(one, frame))) return;
    const others = this.#plan.candidates.filter((one) => !isSame(one, frame));
    for (const next of others.slice(0, PREFETCHED)) prefetch(next);
  }

  /** @param {number} position */
  async #seek(position) {
    await this.#open(await call("seek", { ...this.task, position }));
  }

  /** @param {number} frames */
  #step(frames) {
    const { position, step } = this.#playing ?? this.#frame;
    return this.#seek(position + frames * step);
  }

  get #places() {
    return [...this.#plan.confirmed, ...this.#plan.candidates];
  }

  /** @param {number} step */
  #nextPlace(step) {
    const places = this.#places;
    const index = places.findIndex((place) => isSame(place, this.#frame));
    return this.#open(/** @type {Place} */ (places.at((index + step) % places.length)));
  }

  /** Loops over the clip around the frame, or stops and goes back to that frame. */
  #togglePlay() {
    if (this.#playing) return this.#open(this.#frame);
    const { clip, content, file, interval } = this.#frame;
    if (clip.length < 2 || !this.#viewer.hasPicture) return;
    const count = ++this.#playCount;
    this.#playing = this.#frame;
    const play = async () => {
      for (let index = 0; count === this.#playCount; index++) {
        const frame = clip[index % clip.length];
        const pause = new Promise((resolve) => setTimeout(resolve, 1000 * interval));
        const parts = /** @type {const} */ ([
          this.#fetchFrame({ file, frame }),
          picture({ content, frame }),
          pause,
        ]);
        const [shown, image] = await Promise.all(parts);
        if (count !== this.#playCount) return;
        this.#playing = shown;
        this.#viewer.show(image, shown.size);
        this.#drawTimeline();
      }
    };
    play();
    this.#draw();
  }

  /** @param {object} action */
  async #edit(action) {
    if (this.#playing) return this.#open(this.#frame);
    const { file, frame } = this.#frame;
    this.#frame = await call("edit", { ...this.task, file, frame, ...action });
    this.#draw();
  }

  /** @param {number[]} place */
  #add(place) {
    this.#selected = undefined;
    return this.#edit({ action: "add", place });
  }

  /** @param {number[]} point @param {boolean} mustAdd */
  #click(point, mustAdd) {
    const hits = this.#frame.fish.filter(({ box }) =>
      point.every((at, axis) => at >= box[axis] && at <= box[axis] + box[axis + 2]),
    );
    const [smallest] = hits.sort((a, b) => a.box[2] * a.box[3] - b.box[2] * b.box[3]);
    if (this.#playing || mustAdd || !smallest) return this.#add(point);
    this.#selected = smallest.track === this.#selected ? undefined : smallest.track;
    return this.#draw();
  }

  get #selectedFish() {
    return this.#frame.fish.find((fish) => fish.track === this.#selected);
  }

  get #likelyFish() {
    return this.#frame.fish.filter((fish) => fish.suggestion === this.#plan.label);
  }

  /** @param {number} step */
  #selectNext(step) {
    const own = ownFish(this.#frame, this.#plan.label);
    const all = [...own, ...this.#frame.fish.filter((fish) => !own.includes(fish))];
    const index = all.findIndex((fish) => fish.track === this.#selected);
    const fish = all.at((Math.max(index, step < 0 ? 0 : -1) + step) % all.length);
    this.#selected = fish?.track;
    if (fish) this.#viewer.reveal(centre(fish.box));
    this.#draw();
  }

  /** @param {(fish: Fish) => unknown} change */
  #withSelected(change) {
    const fish = this.#selectedFish;
    return fish ? change(fish) : toast("First choose a fish: click it, or press J.", "error");
  }

  /** @param {Fish[]} fish @param {string} species */
  #rename(fish, species) {
    return this.#edit({ action: "rename", tracks: fish.map((one) => one.track), species });
  }

  #actions = {
    delete: () => this.#withSelected(({ track }) => this.#edit({ action: "delete", track })),
    split: () => this.#withSelected(({ track }) => this.#edit({ action: "split", track })),
    reject: () => this.#withSelected((fish) => this.#rename([fish], NOT_A_FISH)),
    rename: () =>
      this.#withSelected((fish) =>
        pickSpecies("Which species is this?", fish.suggestion, (species) =>
          this.#do(() => this.#rename([fish], species)),
        ),
      ),
    include: () => {
      const chosen = this.#selectedFish;
      const isOther = chosen && chosen.species !== this.#plan.label;
      const fish = isOther ? [chosen] : this.#likelyFish;
      return fish.length > 0 && this.#rename(fish, this.#plan.label);
    },
    enhance: () => {
      preferences.isEnhanced = !preferences.isEnhanced;
      this.#viewer.isEnhanced = preferences.isEnhanced;
      this.#draw();
    },
    outlines: () => {
      preferences.hidesOutlines = !preferences.hidesOutlines;
      this.#draw();
    },
    otherSpecies: () =>
      pickSpecies("Count another species here", "", (species) => {
        location.assign(link("verify", { ...this.task, species }));
      }),
  };

  /** @param {boolean} isFinal Whether to verify the MaxN even if other frames might beat it. */
  async #confirm(isFinal) {
    if (this.#playing) return this.#open(this.#frame);
    if (!this.#viewer.hasPicture)
      return toast("A frame that cannot be seen cannot be confirmed.", "error");
    const { file, frame } = this.#frame;
    const count = ownFish(this.#frame, this.#plan.label).length;
    this.#plan = await call("confirm", { ...this.task, file, frame, count, isFinal });
    this.#selected = undefined;
    return this.#plan.verifiedBy ? this.#finish() : this.#open(this.#plan.candidates[0]);
  }

  async #acceptBest() {
    if (!this.#plan.confirmed.length) return this.#confirm(true);
    this.#plan = await call("verify", this.task);
    return this.#finish();
  }

  #finish() {
    const { label, confirmed, isSettled } = this.#plan;
    const reason = isSettled ? " No other frame is likely to beat it." : "";
    toast(`✓ MaxN ${confirmed[0].count} is verified for ${label}.${reason}`);
    this.#isOpen = false;
    return goToNextTask(this.task).finally(() => {
      this.#isOpen = this.element.isConnected;
    });
  }

  #toggleCursor() {
    this.#cursor = this.#cursor ? undefined : [...centre(this.#viewer.view), 0, 0];
    this.#draw();
  }

  /** @param {string} key */
  #arrow(key) {
    const [isShifted, [x, y]] = [key.startsWith("Shift+"), DIRECTIONS[key.replace("Shift+", "")]];
    if (this.#cursor) {
      const distance = (isShifted ? 60 : 10) / this.#viewer.scale;
      this.#cursor = [this.#cursor[0] + x * distance, this.#cursor[1] + y * distance, 0, 0];
      this.#viewer.reveal(centre(this.#cursor));
      return this.#viewer.redraw();
    }
    if (isShifted) return this.#viewer.pan([100 * x, 100 * y]);
    return x ? this.#step(x) : this.#nextPlace(y);
  }

  /** @param {number} factor */
  #zoom(factor) {
    const box = this.#cursor ?? this.#selectedFish?.box;
    this.#viewer.zoomBy(factor, box && centre(box));
  }

  /** @param {number} step */
  #nextSpecies(step) {
    const { species, label } = this.#plan;
    const index = species.findIndex((one) => one.label === label);
    const next = species.at((index + step) % species.length);
    if (next) location.assign(link("verify", { ...this.task, species: next.label }));
  }

  /** @returns {Shortcut[]} */
  get shortcuts() {
    const arrows = Object.keys(DIRECTIONS);
    /** @type {[string[], string, (key: string) => unknown][]} */
    const table = [
      [
        ["Enter"],
        "Confirm this frame's count",
        () => (this.#cursor ? this.#add(centre(this.#cursor)) : this.#confirm(false)),
      ],
      [["v"], "Verify the highest confirmed count now", () => this.#acceptBest()],
      [["n"], "Skip to the next MaxN to verify", () => goToNextTask(this.task)],
      [["[", "]"], "Previous or next species", (key) => this.#nextSpecies(key === "[" ? -1 : 1)],
      [["o"], "Count another species", this.#actions.otherSpecies],
      [arrows.slice(2), "Previous or next frame of the list", (key) => this.#arrow(key)],
      [arrows.slice(0, 2), "Step one frame", (key) => this.#arrow(key)],
      [
        ["PageUp", "PageDown"],
        "Jump along the timeline",
        (key) => this.#seek(this.#frame.position + (key === "PageUp" ? -0.05 : 0.05)),
      ],
      [["Space"], "Play around this frame", () => this.#togglePlay()],
      [["a"], "Add fish: arrows aim, and Enter adds", () => this.#toggleCursor()],
      [
        ["j", "k"],
        "Choose the next or previous fish",
        (key) => this.#selectNext(key === "j" ? 1 : -1),
      ],
      [["Delete", "Backspace"], "Delete the fish from this frame", this.#actions.delete],
      [["x"], "Its whole track is not a fish", this.#actions.reject],
      [["s"], "Split it in two", this.#actions.split],
      [["r"], "Rename it", this.#actions.rename],
      [["c"], "Count it, or all marked ?, as this species", this.#actions.include],
      [
        ["+", "=", "-", "0"],
        "Zoom in, out, or to fit",
        (key) => this.#zoom({ "-": 1 / 1.5, 0: 0 }[key] ?? 1.5),
      ],
      [
        arrows.map((key) => `Shift+${key}`),
        "Pan, as dragging with the right button does",
        (key) => this.#arrow(key),
      ],
      [["e"], "Enhance the picture", this.#actions.enhance],
      [["h"], "Hide the outlines", this.#actions.outlines],
      [
        ["Escape"],
        "Choose no fish, and stop adding",
        () => {
          this.#selected = this.#cursor = undefined;
          this.#draw();
        },
      ],
    ];
    return table.map(([keys, text, run]) => ({
      keys,
      text,
      run: (key) => this.#do(() => this.#frame && run(key)),
    }));
  }

  /** @param {string} text @param {string} key @param {() => unknown} step @param {import("../dom.js").Attributes} [attributes] */
  #button(text, key, step, attributes) {
    return button(text, key, () => this.#do(step), attributes);
  }

  /** @param {number} scale */
  #drawShapes(scale) {
    const frame = this.#playing ?? this.#frame;
    const shapes = preferences.hidesOutlines
      ? []
      : drawFish(frame, this.#plan, this.#selected, scale);
    return this.#cursor ? [...shapes, drawCursor(this.#cursor, scale)] : shapes;
  }

  #drawTimeline() {
    const { span, counts } = this.#plan;
    this.#timeline.hidden = counts.length < 2;
    fill(this.#curve, ...drawTimeline(this.#plan, (this.#playing ?? this.#frame).position));
    const labels = [
      clock(span[0]),
      `Counts, up to ${Math.max(...counts)}; darker, with doubtful fish. Click to go there.`,
      clock(span[1]),
    ];
    fill(this.#axis, ...labels.map((text) => h("span", {}, text)));
  }

  #drawSidebar() {
    const { name, label, index, total, previous, next, species } = this.#plan;
    const isListed = species.some((one) => one.label === label);
    const rows = [
      ...species,
      ...(isListed ? [] : [{ label, maxn: this.#plan.auto, verifiedBy: null }]),
    ].map((one) => {
      const href = link("verify", { ...this.task, species: one.label });
      return h(
        "a",
        { class: "item", href, title: one.label, "aria-current": one.label === label && "true" },
        h("span", { class: "grow ellipsis" }, one.label),
        h(
          "span",
          { class: `count ${one.verifiedBy ? "good" : ""}` },
          one.verifiedBy && "✓ ",
          one.maxn,
        ),
      );
    });
    /** @param {string} text @param {string} title @param {string} deployment */
    const go = (text, title, deployment) =>
      h("a", { class: "button", href: link("verify", { deployment }), "aria-label": title }, text);
    fill(
      this.#sidebar,
      h(
        "div",
        { class: "bar" },
        h("h3", { class: "grow" }, `Deployment ${index + 1} of ${total}`),
        go("‹", "Previous deployment", previous),
        go("›", "Next deployment", next),
      ),
      h("h2", { class: "name" }, name),
      h("h3", {}, "MaxN of each species"),
      ...rows,
      this.#button("Another species…", "O", this.#actions.otherSpecies, { class: "quiet" }),
      h("div", { class: "grow" }),
      h(
        "ul",
        { class: "legend" },
        h("li", { class: "own" }, "Counted"),
        h("li", { class: "likely" }, "Unnamed, and likely this species"),
        h("li", { class: "other" }, "Another species"),
        h("li", { class: "faint" }, "Too faint: click to count it"),
      ),
    );
  }

  #drawToolbar() {
    const { file, frame, time, clip } = this.#frame;
    const isVideo = clip.length > 1;
    const where = isVideo ? `${clock(time)} · frame ${frame}` : file;
    /** @param {boolean} isOn */
    const toggle = (isOn) => ({ "aria-pressed": `${isOn}` });
    fill(
      this.#toolbar,
      isVideo && this.#button("‹", "", () => this.#step(-1), { "aria-label": "Previous frame" }),
      isVideo &&
        this.#button(
          this.#playing ? "Stop" : "Play",
          "Space",
          () => this.#togglePlay(),
          toggle(Boolean(this.#playing)),
        ),
      isVideo && this.#button("›", "", () => this.#step(1), { "aria-label": "Next frame" }),
      h("span", { class: "grow muted ellipsis", id: "where", title: file }, where),
      this.#button("Enhance", "E", this.#actions.enhance, toggle(preferences.isEnhanced)),
      this.#button("Outlines", "H", this.#actions.outlines, toggle(!preferences.hidesOutlines)),
      this.#button("−", "", () => this.#zoom(1 / 1.5), { "aria-label": "Zoom out" }),
      this.#button("+", "", () => this.#zoom(1.5), { "aria-label": "Zoom in" }),
    );
  }

  #fishPanel() {
    const [fish, likely, { label }] = [this.#selectedFish, this.#likelyFish.length, this.#plan];
    if (this.#cursor)
      return [
        h(
          "p",
          {},
          "Aim with the arrow keys, faster with Shift. Enter adds a fish, and Escape stops.",
        ),
      ];
    if (!fish) {
      return [
        h(
          "p",
          { class: "muted" },
          "Click or drag a box on a missed fish to add it. Click a marked fish to delete, split or rename it.",
        ),
        likely > 0 && this.#button(`Count the ${likely} marked ?`, "C", this.#actions.include),
      ];
    }
    return [
      h(
        "p",
        { class: "ellipsis" },
        h("b", {}, fish.species),
        fish.isGuessed && " (guessed)",
        h("span", { class: "muted" }, ` · track ${fish.track}`),
      ),
      h(
        "div",
        { class: "buttons" },
        fish.species !== label && this.#button("This species", "C", this.#actions.include),
        this.#button("Delete", "Del", this.#actions.delete),
        this.#button("Split", "S", this.#actions.split),
        this.#button("Rename", "R", this.#actions.rename),
        this.#button("Not a fish", "X", this.#actions.reject, {
          title: "In every frame of its track",
        }),
      ),
    ];
  }

  #verdict() {
    const { confirmed, verifiedBy, isSettled } = this.#plan;
    if (!confirmed.length)
      return h("p", { class: "muted" }, "Correct this frame, then confirm it.");
    const [{ count }] = confirmed;
    const chance = isSettled
      ? "No other frame is likely to beat it."
      : "Another frame may still beat it.";
    return h(
      "div",
      { class: `verdict ${verifiedBy ? "good" : ""}` },
      h(
        "b",
        {},
        verifiedBy
          ? `✓ MaxN ${count}, verified by ${verifiedBy}`
          : `Highest confirmed count: ${count}`,
      ),
      h("p", {}, chance),
      !verifiedBy && this.#button(`Verify ${count} as the MaxN`, "V", () => this.#acceptBest()),
    );
  }

  #drawDetails() {
    const { label, auto, confirmed } = this.#plan;
    const count = ownFish(this.#frame, label).length;
    const rows = this.#places.map((place) => {
      const isCurrent = isSame(place, this.#frame);
      const odds = confirmed.length
        ? `${Math.round(100 * (place.chance ?? 0))}% to beat it`
        : "to check";
      return h(
        "div",
        {
          class: "item",
          "aria-current": isCurrent && "true",
          onclick: () => this.#do(() => this.#open(place)),
        },
        h("span", { class: "count" }, isCurrent ? count : place.count),
        h(
          "span",
          { class: "grow ellipsis" },
          this.#frame.interval ? clock(place.time) : place.file,
        ),
        place.chance === undefined
          ? h("small", { class: "good" }, "✓ confirmed")
          : h("small", {}, odds),
      );
    });
    fill(
      this.#details,
      h(
        "div",
        { class: "tally" },
        h("output", { id: "count" }, count),
        h(
          "div",
          {},
          h("h2", {}, label === UNNAMED ? "fish" : label),
          h("p", { class: "muted" }, `in this frame · automatic MaxN ${auto}`),
        ),
      ),
      this.#button(`Confirm ${count}`, "Enter", () => this.#confirm(false), {
        class: "primary large",
        disabled: !this.#viewer.hasPicture,
      }),
      h("div", { class: "panel selection" }, ...this.#fishPanel()),
      this.#verdict(),
      h("h3", {}, "Frames that could hold the peak"),
      ...rows,
      h("div", { class: "grow" }),
      this.#button("Skip to the next MaxN", "N", () => goToNextTask(this.task), { class: "quiet" }),
    );
  }

  #draw() {
    this.#viewer.redraw();
    this.#drawSidebar();
    this.#drawToolbar();
    this.#drawTimeline();
    this.#drawDetails();
  }
}

/** @param {Box} box @returns {[number, number]} */
function centre([x, y, width, height]) {
  return [x + width / 2, y + height / 2];
}

/** @param {URLSearchParams} values @returns {Screen} */
export function verifyScreen(values) {
  const [deployment, species] = [values.get("deployment"), values.get("species")];
  if (deployment && species) return new VerifyScreen(deployment, species);
  const refresh = async () => {
    if (!deployment) return goToNextTask();
    location.replace(link("verify", await call("first_species", { deployment })));
  };
  return { element: h("div"), refresh };
}
