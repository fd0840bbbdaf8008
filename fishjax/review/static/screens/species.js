/** Naming species: the tracks that the app asks about, and pages of suggestions to accept. */

import { call, link, NOT_A_FISH, picture, UNIDENTIFIABLE } from "../api.js";
import { button, fill, h, plural, progress, svg, toast } from "../dom.js";
import { SpeciesPicker } from "../picker.js";
import { pictureProblem, shape } from "../viewer.js";

/** @import { Box } from "../api.js" */
/** @import { Screen } from "../main.js" */

/**
 * @typedef {object} Card A track.
 * @property {number} track
 * @property {string} file
 * @property {string} content
 * @property {[number, number]} size The source's height and width.
 * @property {number} interval
 * @property {number} frames
 * @property {{index: number, frame: number, box: Box, outline: number[]}[]} crops
 * @property {{frame: number, box: Box}[]} clip
 * @property {string} name
 * @property {string} suggestion
 * @property {number | null} chance
 * @property {boolean} setsMaxn
 * @property {number} [groupSize]
 */

const CROP_MARGIN = 1.25; // As the survey cut its crops.
const CLIP_MARGIN = 3;
const CLIP_SIZE = [600, 400];

/** @param {Card} card @param {number} index */
function crop(card, index) {
  const [left, top, boxWidth, boxHeight] = card.crops[index].box;
  const side = CROP_MARGIN * Math.max(boxWidth, boxHeight);
  const [x, y] = [left + (boxWidth - side) / 2, top + (boxHeight - side) / 2];
  const image = svg("image", {
    href: `crop/${card.track}/${card.crops[index].index}`,
    x,
    y,
    width: side,
    height: side,
  });
  return svg(
    "svg",
    { class: "crop", viewBox: `${x} ${y} ${side} ${side}` },
    image,
    shape(card.crops[index]),
  );
}

/** Plays the track's frames in a loop, following the fish, until the element leaves the page. @param {Card} card */
function clip(card) {
  const canvas = h("canvas", { width: CLIP_SIZE[0], height: CLIP_SIZE[1] });
  const element = h("div", { class: "clip" }, canvas);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const longest = Math.max(...card.clip.flatMap(({ box }) => box.slice(2)));
  const [height, width] = card.size;
  const scale = Math.max(CLIP_SIZE[1] / Math.max(CLIP_MARGIN * longest, 64), CLIP_SIZE[0] / width);
  const pause = () =>
    new Promise((resolve) => setTimeout(resolve, Math.max(1000 * card.interval, 80)));

  async function play() {
    fill(element, canvas);
    await pause();
    for (let index = 0; element.isConnected; index++) {
      const { frame, box } = card.clip[index % card.clip.length];
      const [image] = await Promise.all([
        picture({ content: card.content, frame }),
        index && pause(),
      ]);
      const [x, y] = [width, height].map((side, axis) => {
        const centred = CLIP_SIZE[axis] / 2 - scale * (box[axis] + box[axis + 2] / 2);
        return Math.min(Math.max(centred, CLIP_SIZE[axis] - scale * side), 0);
      });
      context.reset();
      context.setTransform(scale, 0, 0, scale, x, y);
      context.drawImage(image, 0, 0, width, height);
      image.close();
      Object.assign(context, { strokeStyle: "#ffd43b", lineWidth: 2 / scale });
      context.strokeRect(box[0] - 2, box[1] - 2, box[2] + 4, box[3] + 4);
      if (card.clip.length === 1) return;
    }
  }

  /** @returns {Promise<void>} */
  const start = () => play().catch((error) => fill(element, pictureProblem(error, start)));
  start();
  return element;
}

/** @param {Card} card @param {string} species That of the page, which need not be repeated. */
function caption({ name, suggestion, chance }, species) {
  if (name) return h("span", { class: name === NOT_A_FISH ? "error" : "good" }, `✓ ${name}`);
  if (!suggestion) return h("span", { class: "muted" }, "No name yet");
  return h(
    "span",
    {},
    h("b", {}, `${Math.round(100 * (chance ?? 0))}% `),
    suggestion === species ? "sure" : suggestion,
  );
}

/** @param {URLSearchParams} values @returns {Screen} */
export function speciesScreen(values) {
  const species = values.get("species") ?? "";
  const isNamed = values.has("named");
  const canAccept = Boolean(species) && !isNamed;
  /** @type {Card[]} */
  let cards = [];
  /** @type {number[]} */
  const skipped = [];
  let [selected, page, pages, isComparing] = [0, 0, 1, false];
  /** @type {Card | undefined} */
  let shown;

  const picker = new SpeciesPicker(giveName);
  const [sidebar, heading] = [h("aside", { class: "sidebar" }), h("div", { class: "bar" })];
  const [grid, detail] = [h("div", { class: `cards ${species ? "small" : ""}` }), h("div")];
  const banner = h("div");
  const naming = h(
    "div",
    {},
    picker.element,
    h(
      "div",
      { class: "buttons" },
      button("Unidentifiable", "", () => giveName(UNIDENTIFIABLE)),
      button("Not a fish", "", () => giveName(NOT_A_FISH)),
      button("Skip", "→", skip),
    ),
  );
  const centre = h("section", { class: "centre scroll" }, heading, banner, grid);
  const element = h(
    "div",
    { class: "columns wide" },
    sidebar,
    centre,
    h("aside", { class: "details" }, detail, naming),
  );

  function drawHeading() {
    const open = cards.filter((card) => !card.name).length;
    const title = species
      ? `${isNamed ? "Named" : "Suggested"}: ${species}`
      : "Which species is this?";
    const asked =
      "These tracks teach the most, and those that set a MaxN come first. Type a name, and press Enter.";
    const hint = isNamed
      ? "Choose a track to rename it."
      : "Surest first. Rename the wrong ones, and accept the rest.";
    fill(
      heading,
      h(
        "div",
        { class: "grow" },
        h("h1", {}, title),
        h("p", { class: "muted" }, species ? hint : asked),
      ),
      pages > 1 &&
        button("‹", "", () => turn(-1), { "aria-label": "Previous page", disabled: !page }),
      pages > 1 && h("span", { class: "muted" }, `${page + 1} / ${pages}`),
      pages > 1 &&
        button("›", "", () => turn(1), { "aria-label": "Next page", disabled: page === pages - 1 }),
      canAccept &&
        button(`Accept ${open}`, "Shift+Enter", accept, { class: "primary", disabled: !open }),
    );
  }

  function draw() {
    drawHeading();
    const figures = cards.map((card, index) => {
      const others = species ? [] : card.crops.slice(1).map((_, i) => crop(card, i + 1));
      const attributes = {
        class: `card ${card.name && !isNamed ? "named" : ""}`,
        "aria-current": index === selected && "true",
        "data-track": card.track,
        onclick: () => select(index),
      };
      return h(
        "figure",
        attributes,
        h("div", { class: "crops" }, crop(card, 0), ...others),
        card.setsMaxn && h("mark", {}, "MaxN"),
        h(
          "figcaption",
          {},
          caption(card, species),
          (card.groupSize ?? 0) > 1 && h("small", {}, `about ${card.groupSize} look like this`),
        ),
      );
    });
    const none = h(
      "p",
      { class: "muted" },
      "No tracks are left here. ",
      h("a", { href: "#verify" }, "Go on to verify MaxN."),
    );
    fill(grid, ...(cards.length ? figures : [none]));
    figures[selected]?.scrollIntoView({ block: "nearest" });
    const card = cards.at(selected);
    naming.hidden = !card;
    picker.suggest(card ? card.name || card.suggestion || species : "");
    if (card?.track !== shown?.track) {
      const about = card && `${plural(card.frames, "frame")} · ${card.file}`;
      fill(
        detail,
        card && clip(card),
        card && h("div", { class: "strip" }, ...card.crops.map((_, index) => crop(card, index))),
        card &&
          h(
            "p",
            { class: "muted ellipsis", title: card.file },
            h("b", {}, `Track ${card.track}`),
            ` · ${about}`,
          ),
      );
    }
    shown = card;
  }

  async function load() {
    const found = await (species
      ? call("species_tracks", { species, isNamed, page })
      : call("questions", { skipped }));
    ({ cards, page = 0, pages = 1 } = found);
    selected = 0;
    draw();
    picker.input.focus();
  }

  /** @param {number} index */
  function select(index) {
    selected = Math.min(Math.max(index, 0), cards.length - 1);
    draw();
    picker.input.focus();
  }

  /** Goes to the next track with no name, or to new questions once this page has none. */
  function advance() {
    const isOpen = (/** @type {Card} */ card) => !card.name && !skipped.includes(card.track);
    const later = cards.findIndex((card, index) => index > selected && isOpen(card));
    const next = later < 0 ? cards.findIndex(isOpen) : later;
    if (isNamed || next >= 0) return select(isNamed ? selected + 1 : next);
    return load();
  }

  function skip() {
    if (!species && cards.length) skipped.push(cards[selected].track);
    return species ? select(selected + 1) : advance();
  }

  /** @param {number} step */
  function turn(step) {
    page += step;
    return load();
  }

  /** @param {string} name */
  async function giveName(name) {
    const card = cards.at(selected);
    if (!card) return;
    const before = card.name;
    const saving = call("name", { tracks: [card.track], species: name });
    card.name = name;
    const hasNext = cards.some((one) => !one.name && !skipped.includes(one.track));
    if (hasNext) advance(); // At once, so that the next name can be typed.
    try {
      card.name = (await saving).species;
    } catch (error) {
      card.name = before;
      draw();
      throw error;
    }
    await (hasNext ? draw() : advance());
    await picker.loadNames();
  }

  async function accept() {
    const tracks = cards.filter((card) => !card.name).map((card) => card.track);
    if (!canAccept || !tracks.length) return;
    await call("name", { tracks, species });
    toast(`${plural(tracks.length, "track")} named ${species}`);
    await load();
  }

  async function drawSidebar() {
    /** @type {{groups: {species: string, named: number, suggested: number}[], tracks: number, named: number, guessed: number}} */
    const { groups, tracks, named, guessed } = await call("species_groups");
    const rows = groups.map((group) => {
      const isOpen = group.species === species;
      const namedLink = link("species", { species: group.species, named: "" });
      const href = group.suggested ? link("species", { species: group.species }) : namedLink;
      return h(
        "div",
        { class: "item", "aria-current": isOpen && "true" },
        h("a", { class: "grow ellipsis", href, title: group.species }, group.species),
        group.suggested > 0 &&
          h("a", { class: "count", href, title: "Suggested", tabindex: -1 }, group.suggested),
        h("a", { class: "count good", href: namedLink, title: "Named by you" }, `✓ ${group.named}`),
      );
    });
    fill(
      sidebar,
      h(
        "a",
        { class: "item", href: "#species", "aria-current": !species && "true" },
        "Tracks to name next",
      ),
      h("h3", {}, "Suggested and named"),
      ...(rows.length
        ? rows
        : [h("p", { class: "muted" }, "Species appear here as you name them.")]),
      h("div", { class: "grow" }),
      progress((named + guessed) / (tracks || 1)),
      h(
        "p",
        { class: "muted" },
        `Of ${plural(tracks, "track")}, ${named} named and ${guessed} guessed with a chance of 90% or more.`,
      ),
      h("a", { class: "button", href: "#verify" }, "Go on to verify MaxN"),
    );
  }

  /** The cards stay in their places, while their names and suggestions are brought up to date. */
  async function refresh() {
    if (!cards.length) await load();
    else {
      const { names } = await call("track_names", { tracks: cards.map((card) => card.track) });
      for (const card of cards) Object.assign(card, names[card.track]);
      draw();
    }
    await Promise.all([drawSidebar(), picker.loadNames()]);
  }

  return {
    element,
    refresh,
    onState({ task }) {
      const wasComparing = isComparing;
      isComparing = task?.title === "Comparing tracks";
      const text = "Comparing tracks, to group them and suggest species. You can start naming now.";
      fill(
        banner,
        isComparing &&
          h("div", { class: "panel" }, h("p", {}, text), progress(task?.share ?? undefined)),
      );
      const isUntouched = !selected && !picker.input.value;
      if (wasComparing && !isComparing && isUntouched) load();
    },
    shortcuts: [
      { keys: ["Enter"], text: "Give the highlighted name", run: () => picker.input.focus() },
      {
        keys: ["ArrowLeft", "ArrowRight"],
        text: "Go back, or skip this track",
        run: (key) => (key === "ArrowLeft" ? select(selected - 1) : skip()),
      },
      {
        keys: ["PageUp", "PageDown"],
        text: "Previous or next page",
        run: (key) => turn(key === "PageUp" ? -1 : 1),
      },
      { keys: ["Shift+Enter"], text: "Accept this page of suggestions", run: accept },
      { keys: ["Escape"], text: "Leave the name field, to use the keys below", run: () => {} },
    ],
  };
}
