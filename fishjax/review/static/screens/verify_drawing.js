/** The pictures of the Verify screen: the fish over a frame, and the timeline of counts. */

import { svg } from "../dom.js";
import { shape } from "../viewer.js";

/** @import { Box } from "../api.js" */
/** @import { Fish, Frame, Plan } from "./verify.js" */

const BADGE_RADIUS = 10; // Screen pixels.
const MIN_CAPTIONED = 40;

/** The fish of one species, from left to right, as they are numbered. @param {Frame} frame @param {string} label */
export function ownFish(frame, label) {
  return frame.fish.filter((fish) => fish.species === label).sort((a, b) => a.box[0] - b.box[0]);
}

/** @param {Fish} fish @param {string} text @param {number} scale */
function badge({ box: [x, y, width] }, text, scale) {
  const top = Math.max(y - BADGE_RADIUS / scale, BADGE_RADIUS / scale);
  const transform = `translate(${x + width / 2} ${top}) scale(${1 / scale})`;
  return svg(
    "g",
    { class: "badge", transform },
    svg("circle", { r: BADGE_RADIUS }),
    svg("text", {}, text),
  );
}

/** The name under a fish of another species, if there is room. @param {Fish} fish @param {number} scale */
function caption({ box: [x, y, width, height], species, suggestion }, scale) {
  const transform = `translate(${x + width / 2} ${y + height}) scale(${1 / scale})`;
  const text = suggestion ? `${suggestion}?` : species;
  return width * scale > MIN_CAPTIONED && svg("text", { class: "caption", transform, y: 14 }, text);
}

/**
 * @param {Frame} frame @param {Plan} plan @param {number | undefined} selected A track.
 * @param {number} scale Screen pixels for each of the source's.
 */
export function drawFish(frame, { label, ignored }, selected, scale) {
  /** @param {Fish} fish @param {string} kind @param {string} [text] */
  const draw = (fish, kind, text) => {
    const attributes = { class: `fish ${kind} ${fish.track === selected ? "selected" : ""}` };
    const title = svg(
      "title",
      {},
      kind === "faint" ? "Not counted. Click to count it." : fish.species,
    );
    return svg(
      "g",
      attributes,
      title,
      shape(fish),
      text ? badge(fish, text, scale) : kind === "other" && caption(fish, scale),
    );
  };
  const others = frame.fish.filter((fish) => fish.species !== label);
  return [
    ...ignored.map((box) => svg("g", { class: "ignored" }, shape({ box, outline: [] }))),
    ...frame.faint.map((fish) => draw(fish, "faint")),
    ...others.map((fish) =>
      fish.suggestion === label ? draw(fish, "likely", "?") : draw(fish, "other"),
    ),
    ...ownFish(frame, label).map((fish, index) => draw(fish, "own", `${index + 1}`)),
  ];
}

/** @param {Box} box @param {number} scale */
export function drawCursor([x, y], scale) {
  const transform = `translate(${x} ${y}) scale(${1 / scale})`;
  return svg("path", { class: "cursor", transform, d: "M-18 0h13M5 0h13M0-18v13M0 5v13" });
}

/** The counts along a deployment, in a view box of 1 by 1. @param {Plan} plan @param {number} position */
export function drawTimeline({ counts, expected, candidates, confirmed }, position) {
  const top = 1.15 * Math.max(...counts, ...expected, 1);
  /** @param {number[]} values @param {string} kind */
  const area = (values, kind) => {
    const steps = values.map(
      (value, index) => `V${1 - value / top}H${(index + 1) / values.length}`,
    );
    return svg("path", { class: kind, d: `M0 1${steps.join("")}V1Z` });
  };
  /** @param {number} x @param {string} kind */
  const line = (x, kind) => svg("line", { class: kind, x1: x, x2: x, y1: 0, y2: 1 });
  return [
    area(expected, "expected"),
    area(counts, "counts"),
    ...candidates.map((place) => line(place.position, "candidate")),
    ...confirmed.map((place) => line(place.position, "confirmed")),
    line(position, "now"),
  ];
}
