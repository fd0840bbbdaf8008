/** Checking stereo lengths: both views of a fish, with its snout and tail to drag or to place. */

import { call, link, picture, UNNAMED } from "../api.js";
import { button, clock, fill, h, plural, svg, toast } from "../dom.js";
import { pickSpecies } from "../picker.js";
import { pictureProblem, Viewer } from "../viewer.js";

/** @import { Box } from "../api.js" */
/** @import { Screen } from "../main.js" */
/** @typedef {[number, number]} Point */
/** @typedef {{file: string, frame: number}} Place */

/**
 * @typedef {object} Fish A fish with a length has no `reason`, and has all that follows that.
 * @property {string} file
 * @property {number} frame
 * @property {number | null} track Null for a fish that the model missed.
 * @property {string} label
 * @property {Box} box
 * @property {string} [reason]
 * @property {number | null} [edit] A person's first edit of it.
 * @property {Point[]} [points] The snout and the tail in the left view, then in the right one.
 * @property {number} length
 * @property {number} range
 * @property {number} residual
 * @property {number} precision
 * @property {number} frames
 * @property {"model" | "user"} by
 */

/**
 * @typedef {object} Frame
 * @property {string} file
 * @property {string} content
 * @property {number} frame
 * @property {number} time
 * @property {number[][]} sizes Height and width, for each view.
 * @property {{track: number, box: Box, label: string}[]} fish
 */

const SIDES = ["left", "right"];
const ENDS = ["snout", "tail"];
const HANDLE_RADIUS = 9; // Screen pixels.
const FISH_SHARE = 0.4; // Of a view's width, when it zooms to a fish.
const MAX_RESIDUAL = 20; // Millimetres, which is the limit that CheckEM sets.

/** @param {Box} box @param {Point} point */
function holds([x, y, width, height], [px, py]) {
  return px >= x && px <= x + width && py >= y && py <= y + height;
}

/** Zooms to the segment between two points, or out if there is none. @param {Viewer} viewer @param {number[][]} ends */
function zoomTo(viewer, ends) {
  viewer.zoomBy(0);
  if (ends.length < 2) return;
  const [[x0, y0], [x1, y1]] = ends;
  const [, , width, height] = viewer.view;
  viewer.zoomBy(FISH_SHARE / Math.max(Math.abs(x1 - x0) / width, Math.abs(y1 - y0) / height));
  const { view, scale } = viewer;
  const middle = [(x0 + x1) / 2, (y0 + y1) / 2];
  viewer.pan(middle.map((at, axis) => (at - view[axis] - view[axis + 2] / 2) * scale));
}

/** @param {URLSearchParams} values @returns {Screen} */
export function lengthsScreen(values) {
  /** @type {{deployments: {id: string, name: string}[], deployment: string, kind: string, start: Place, fish: Fish[]}} */
  let listing;
  /** @type {Frame | undefined} */
  let frame;
  /** @type {{track: number | null, edit?: number | null} | undefined} With neither, a new fish. */
  let selected;
  /** @type {Point[]} As in `Fish`, but there are fewer while they are being placed. */
  let points = [];
  /** @type {Point[][]} The epipolar line of each left point. */
  let lines = [];
  let problem = "";
  let isDragging = false;
  let newestRequest = 0;
  let newestListing = 0;
  let shownListing = 0;

  /** @type {HTMLSelectElement} */
  const deployments = h("select", {
    "aria-label": "Deployment",
    onchange: () => location.assign(link("lengths", { deployment: deployments.value })),
  });
  const list = h("div", { class: "grow scroll fish-list" });
  const title = h("span", { class: "grow ellipsis muted" });
  const details = h("aside", { class: "details" });
  /** @type {Viewer[]} */
  const viewers = SIDES.map(
    (_, side) =>
      new Viewer({
        draw: (scale) => draw(side, scale),
        onClick: (point) => click(side, point),
        onBox: ([x, y, width, height]) =>
          zoomTo(viewers[side], [
            [x + 0.3 * width, y + 0.3 * height],
            [x + 0.7 * width, y + 0.7 * height],
          ]),
      }),
  );

  const chosenFish = () =>
    listing.fish.find(({ track, edit }) =>
      edit && edit === selected?.edit ? true : track && track === selected?.track,
    );
  /** @param {Place} place */
  const isShown = (place) => place.file === frame?.file && place.frame === frame.frame;
  const isPlacing = () => selected && points.length < 4;

  /** @param {number} index @param {number} scale */
  function handle(index, scale) {
    const [x, y] = points[index];
    const attributes = {
      class: `handle ${ENDS[index % 2]}`,
      onpointerdown: (/** @type {PointerEvent} */ event) => drag(index, event),
    };
    const circles = [HANDLE_RADIUS, 0.7].map((r) => svg("circle", { cx: x, cy: y, r: r / scale }));
    return svg("g", attributes, ...circles);
  }

  /** @param {number} side @param {number} scale */
  function draw(side, scale) {
    const boxes = (side ? [] : (frame?.fish ?? [])).map(({ track, box: [x, y, width, height] }) =>
      svg("rect", {
        x,
        y,
        width,
        height,
        class: track === selected?.track ? "box own" : "box other",
      }),
    );
    const segments = listing.fish
      .filter((fish) => fish.points && isShown(fish) && fish !== chosenFish())
      .map((fish) => fish.points?.slice(2 * side, 2 * side + 2).join(" "))
      .map((ends) => svg("polyline", { points: ends, class: "segment other" }));
    const guides = (side ? lines : []).map((line, end) =>
      svg("polyline", { points: line.join(" "), class: `epipolar ${ENDS[end]}` }),
    );
    const own = [2 * side, 2 * side + 1].filter((index) => index < points.length);
    const ends = own.map((index) => points[index]).join(" ");
    const segment = svg("polyline", { points: ends, class: "segment own" });
    return [...boxes, ...segments, ...guides, segment, ...own.map((i) => handle(i, scale))];
  }

  /** @param {Fish} fish @param {boolean} isChosen */
  function item(fish, isChosen) {
    const attributes = {
      class: "item",
      "aria-current": isChosen && "true",
      onclick: () => choose(fish),
    };
    const name = h("span", { class: "grow ellipsis" }, fish.label, " ", h("small", {}, fish.track));
    const length = fish.reason ? "none" : `${Math.round(fish.length)} mm`;
    const tone = fish.reason ? "muted" : fish.by === "user" ? "good" : "";
    return h("div", attributes, name, h("span", { class: `number ${tone}` }, length));
  }

  /** @param {Fish} fish */
  function figures(fish) {
    const source = fish.by === "user" ? "by a person" : `from ${plural(fish.frames, "frame")}`;
    const rows = [
      ["Range", `${(fish.range / 1000).toFixed(2)} m`],
      ["Residual", `${fish.residual.toFixed(1)} mm`],
      ["Precision", `${fish.precision.toFixed(1)} mm`],
    ].flatMap(([name, value]) => [h("dt", { class: "muted" }, name), h("dd", {}, value)]);
    const length = h("output", { id: "length" }, Math.round(fish.length));
    const about = h("p", { class: "muted" }, `mm, ${listing.kind} length, ${source}`);
    const warning = "The two views disagree. Check that each point is on its line.";
    return [
      h("div", { class: "tally" }, length, about),
      h("dl", { class: "keys" }, ...rows),
      fish.residual > MAX_RESIDUAL && h("p", { class: "error" }, warning),
    ];
  }

  function instruction() {
    const tail =
      listing.kind === "fork" ? "fork of the tail" : "narrowest point of the tail's stalk";
    if (!selected) return "Click a fish in the left view, or measure one that has no box.";
    if (!isPlacing()) return `Drag the points onto the snout and the ${tail}. That saves them.`;
    const [end, side] = [points.length % 2 ? tail : "snout", SIDES[Math.floor(points.length / 2)]];
    return `Click the ${end} in the ${side} view${side === "right" ? ", on its line" : ""}.`;
  }

  function redraw() {
    const fish = chosenFish();
    fill(list, ...listing.fish.map((one) => item(one, one === fish)));
    fill(title, frame && `${frame.file} · frame ${frame.frame} · ${clock(frame.time)}`);
    fill(
      details,
      h("h2", { class: "name" }, fish ? fish.label : selected ? "A missed fish" : "Lengths"),
      ...(fish && !fish.reason ? figures(fish) : []),
      fish?.reason && h("p", { id: "reason" }, `No length: ${fish.reason}.`),
      h("p", { id: "instruction", class: "panel" }, instruction()),
      problem && h("p", { class: "error" }, `Not saved. ${problem}`),
      fish && button("Place the points again", "P", placeAgain),
      fish && !fish.reason && button("Remove the length", "Del", remove),
      button("Measure a missed fish", "M", measureMissed),
      h(
        "p",
        { class: "muted" },
        "Scroll or drag a box to zoom. Drag with the right button to pan.",
      ),
    );
    for (const viewer of viewers) viewer.redraw();
  }

  async function updateLines() {
    const asked = points.slice(0, 2);
    const place = { file: frame?.file, frame: frame?.frame };
    const replies = await Promise.all(
      asked.map((at) => call("epipolar_line", { ...place, points: at })),
    );
    if (`${asked}` !== `${points.slice(0, 2)}`) return;
    lines = replies.map(({ line }) => line);
    viewers[1].redraw();
  }

  /** @param {Point[]} [given] By default the chosen fish's, if they are of this frame. */
  function setPoints(given) {
    const fish = chosenFish();
    points = structuredClone(given ?? (fish && isShown(fish) ? (fish.points ?? []) : []));
    [lines, problem] = [[], ""];
    redraw();
    return updateLines();
  }

  /** @param {Place} place @param {number} step */
  async function show({ file, frame: number }, step = 0) {
    const request = ++newestRequest;
    /** @type {Frame} */
    const next = await call("stereo_frame", { file, frame: number, step });
    const pictures = await Promise.all(
      [next.content, `${next.content}/right`].map((content) =>
        picture({ content, frame: next.frame }).catch((error) =>
          pictureProblem(error, () => show(next)),
        ),
      ),
    );
    if (request !== newestRequest) return;
    frame = next;
    const isThere = next.fish.some(({ track }) => track === selected?.track);
    const fish = chosenFish();
    if (!isThere && !(fish && isShown(fish))) selected = undefined;
    for (const [side, viewer] of viewers.entries()) viewer.show(pictures[side], next.sizes[side]);
    await setPoints();
  }

  /** @param {Fish} fish */
  async function choose(fish) {
    selected = fish;
    await show(fish);
    if (selected !== fish) return;
    const [x, y, width, height] = fish.box;
    const corners = [
      [x, y],
      [x + width, y + height],
    ];
    zoomTo(viewers[0], fish.points?.slice(0, 2) ?? corners);
    zoomTo(viewers[1], fish.points?.slice(2) ?? []);
    list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Point[] | undefined} placed None removes the length. @param {string} species */
  async function save(placed, species) {
    const fish = chosenFish();
    const place = placed ? frame : fish;
    const here = placed && frame?.fish.find(({ track }) => track === selected?.track);
    const identity = {
      track: selected?.track,
      edit: fish?.edit,
      box: (here ?? fish)?.box,
      species,
    };
    const saving = selected;
    try {
      const where = { file: place?.file, frame: place?.frame };
      const { edit } = await call("measure", { ...where, ...identity, points: placed?.flat() });
      if (selected === saving) selected = { track: identity.track ?? null, edit };
    } catch (error) {
      problem = /** @type {Error} */ (error).message;
      redraw();
      return;
    }
    problem = "";
    toast(placed ? "The length is saved." : "The length is removed.");
    await refresh();
  }

  function savePoints() {
    const [fish, placed] = [chosenFish(), points];
    if (fish) return save(placed, fish.label);
    return pickSpecies("The species of this fish", UNNAMED, (species) => save(placed, species));
  }

  /** @param {number} side @param {Point} point */
  async function click(side, point) {
    const under = !side && frame?.fish.find(({ box }) => holds(box, point));
    const isOther = under && under.track !== selected?.track;
    const own = frame?.fish.find(({ track }) => track === selected?.track);
    const leavesOwn = own && !points.length && isOther && !holds(own.box, point);
    if (under && isOther && (!isPlacing() || leavesOwn)) {
      selected = under;
      return setPoints();
    }
    if (!isPlacing() || side !== Math.floor(points.length / 2)) return;
    points.push(point);
    redraw();
    await (points.length === 4 ? savePoints() : updateLines());
  }

  /** @param {number} index @param {PointerEvent} down */
  function drag(index, down) {
    if (down.button !== 0) return;
    down.stopPropagation();
    const [viewer, start, dragging] = [
      viewers[Math.floor(index / 2)],
      points[index],
      new AbortController(),
    ];
    const { signal } = dragging;
    isDragging = true;
    /** @param {PointerEvent} event */
    const move = ({ clientX, clientY }) => {
      const { scale } = viewer;
      points[index] = [
        start[0] + (clientX - down.clientX) / scale,
        start[1] + (clientY - down.clientY) / scale,
      ];
      viewer.redraw();
    };
    const drop = async () => {
      dragging.abort();
      isDragging = false;
      if (points[index] === start) return;
      await Promise.all([updateLines(), points.length === 4 && savePoints()]);
    };
    addEventListener("pointermove", move, { signal });
    addEventListener("pointerup", drop, { signal });
    addEventListener("pointercancel", drop, { signal });
  }

  function placeAgain() {
    if (selected) return setPoints([]);
  }

  function measureMissed() {
    selected = { track: null };
    for (const viewer of viewers) zoomTo(viewer, []);
    return setPoints([]);
  }

  function remove() {
    const fish = chosenFish();
    if (fish && !fish.reason) return save(undefined, fish.label);
  }

  /** @param {number} step */
  function stepFish(step) {
    const fish = chosenFish();
    const next = listing.fish[fish ? listing.fish.indexOf(fish) + step : 0];
    if (next) return choose(next);
    const at = listing.deployments.findIndex(({ id }) => id === listing.deployment);
    const other = listing.deployments[at + step];
    if (other) location.assign(link("lengths", { deployment: other.id }));
  }

  /** @param {number} step */
  const stepFrame = (step) => frame && show(frame, step);

  function enhance() {
    for (const viewer of viewers) viewer.isEnhanced = !viewer.isEnhanced;
    redraw();
  }

  async function refresh() {
    const request = ++newestListing;
    const next = await call("lengths", { deployment: values.get("deployment") });
    if (request < shownListing) return;
    // Another fish may have been chosen while the reply was on its way, so this comes after it.
    const before = listing && `${chosenFish()?.points}`;
    [listing, shownListing] = [next, request];
    if (!listing.deployments.length) {
      const how = "Lengths need a stereo rig. Run the survey with --right and --calibration.";
      element.className = "page";
      fill(element, h("h1", {}, "Lengths"), h("p", { class: "muted" }, how));
      return;
    }
    fill(
      deployments,
      ...listing.deployments.map(({ id, name }) => h("option", { value: id }, name)),
    );
    deployments.value = listing.deployment;
    const fish = chosenFish();
    if (!frame && listing.fish.length) await choose(listing.fish[0]);
    else if (!frame) await (listing.start.file ? show(listing.start) : redraw());
    else if (isDragging || before === `${fish?.points}`) redraw();
    else {
      if (!fish) selected = undefined;
      await (fish && !isShown(fish) ? choose(fish) : setPoints());
    }
  }

  const bar = h(
    "div",
    { class: "bar" },
    title,
    button("Earlier", "←", () => stepFrame(-1)),
    button("Later", "→", () => stepFrame(1)),
    button("Enhance", "E", enhance),
  );
  const element = h(
    "div",
    { class: "columns stereo" },
    h("aside", { class: "sidebar" }, deployments, h("h3", {}, "Fish"), list),
    h("section", { class: "centre" }, bar, ...viewers.map((viewer) => viewer.element)),
    details,
  );
  /** @type {[string[], string, (key: string) => unknown][]} */
  const keys = [
    [
      ["ArrowUp", "ArrowDown"],
      "The previous or next fish",
      (key) => stepFish(key === "ArrowUp" ? -1 : 1),
    ],
    [
      ["ArrowLeft", "ArrowRight"],
      "Step one frame",
      (key) => stepFrame(key === "ArrowLeft" ? -1 : 1),
    ],
    [
      ["Shift+ArrowLeft", "Shift+ArrowRight"],
      "Step 25 frames",
      (key) => stepFrame(key.endsWith("Left") ? -25 : 25),
    ],
    [["p"], "Place the four points again", placeAgain],
    [["m"], "Measure a missed fish", measureMissed],
    [["Delete", "Backspace"], "Remove the length", remove],
    [["Escape"], "Drop the points that are not saved", () => setPoints()],
    [["e"], "Enhance the pictures", enhance],
  ];
  const shortcuts = keys.map(([keys, text, run]) => ({
    keys,
    text,
    run: (/** @type {string} */ key) => frame && run(key),
  }));
  return { element, refresh, shortcuts };
}
