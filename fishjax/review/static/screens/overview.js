/** Deployments and species, with what is verified and what is left. */

import { call, link, UNNAMED } from "../api.js";
import { duration, fill, h, plural, progress } from "../dom.js";

/** @import { SpeciesRow } from "../api.js" */
/** @import { Screen } from "../main.js" */

/**
 * @typedef {object} Deployment
 * @property {string} id
 * @property {string} name
 * @property {string} site
 * @property {number} seconds
 * @property {number} tracks
 * @property {number} unnamed
 * @property {SpeciesRow[] | null} species Null until it has been counted.
 */

const MAX_ROWS = 300;

/** @param {Deployment} deployment */
function row({ id, name, site, seconds, unnamed, species }) {
  const chips = (species ?? []).map(({ label, maxn, auto, verifiedBy }) => {
    const attributes = {
      class: `chip ${verifiedBy ? "verified" : ""}`,
      href: link("verify", { deployment: id, species: label }),
      title: verifiedBy ? `Verified by ${verifiedBy}. Automatic: ${auto}` : "Not verified yet",
    };
    return h(
      "a",
      attributes,
      verifiedBy && "✓ ",
      label,
      h("b", {}, maxn || verifiedBy || label === UNNAMED ? maxn : "?"),
    );
  });
  const done = (species ?? []).filter((one) => one.verifiedBy).length;
  const note = !species ? "Counting…" : !chips.length && "No frame counts";
  const rest =
    unnamed > 0 &&
    h("a", { class: "chip ghost", href: "#species" }, "unnamed", h("b", {}, unnamed));
  return h(
    "tr",
    {},
    h("th", { scope: "row", title: name }, name, site && h("small", {}, site)),
    h("td", { class: "number muted" }, seconds ? duration(seconds) : species && "still"),
    h(
      "td",
      {},
      h("div", { class: "chips" }, note && h("span", { class: "muted" }, note), ...chips, rest),
    ),
    h(
      "td",
      { class: `number ${done && done === chips.length ? "good" : "muted"}` },
      species && `${done} / ${chips.length}`,
    ),
  );
}

/**
 * @param {string} number @param {string} title @param {string} text @param {string} screen
 * @param {boolean} isNext @param {number} [share]
 */
function step(number, title, text, screen, isNext, share) {
  return h(
    "a",
    { class: `step ${isNext ? "next" : ""}`, href: `#${screen}` },
    h("small", {}, number, isNext && h("span", {}, "Continue here", h("kbd", {}, "Enter"))),
    h("h2", {}, title),
    h("p", { class: "muted" }, text),
    share !== undefined && progress(share),
  );
}

/** @returns {Screen} */
export function overviewScreen() {
  const [heading, steps] = [h("div"), h("div", { class: "steps" })];
  const [body, footer] = [h("tbody"), h("div")];
  const search = h("input", {
    type: "search",
    placeholder: "Filter by deployment, site or species",
    "aria-label": "Filter",
    oninput: () => drawRows(),
  });
  const titles = ["Deployment", "Length", "MaxN of each species", "Verified"];
  const head = h(
    "thead",
    {},
    h("tr", {}, ...titles.map((title, i) => h("th", { class: i % 2 ? "number" : "" }, title))),
  );
  const element = h(
    "div",
    { class: "page" },
    heading,
    steps,
    search,
    h("table", {}, head, body),
    footer,
  );
  /** @type {{deployments: Deployment[], pending: number, named: number, failed: Record<string, string>}} */
  let survey = { deployments: [], pending: 0, named: 0, failed: {} };
  let [isOpen, nextScreen, timer] = [true, "species", 0];

  function drawRows() {
    const wanted = search.value.toLowerCase();
    const shown = survey.deployments.filter(({ name, site, species }) =>
      [name, site, ...(species ?? []).map((one) => one.label)]
        .join("\n")
        .toLowerCase()
        .includes(wanted),
    );
    fill(body, ...shown.slice(0, MAX_ROWS).map(row));
    const failed = Object.entries(survey.failed);
    fill(
      footer,
      shown.length > MAX_ROWS &&
        h("p", { class: "muted" }, `${shown.length - MAX_ROWS} more. Filter to find them.`),
      failed.length > 0 && h("h2", {}, "Not counted"),
      ...failed.map(([name, cause]) => h("p", { class: "error" }, `${name}: ${cause}`)),
    );
  }

  async function refresh() {
    survey = await call("overview");
    const { deployments, named, pending } = survey;
    const tasks = deployments.flatMap((one) => one.species ?? []);
    const done = tasks.filter((one) => one.verifiedBy).length;
    const seconds = deployments.reduce((sum, one) => sum + one.seconds, 0);
    const tracks = deployments.reduce((sum, one) => sum + one.tracks, 0);
    const isDone = done === tasks.length && !pending;
    nextScreen = named || done ? "verify" : "species";
    const facts = [
      plural(deployments.length, "deployment"),
      seconds > 0 && `${duration(seconds)} of video`,
      plural(tracks, "track"),
      pending > 0 && `counting ${pending} more…`,
    ];
    fill(
      heading,
      h("h1", {}, isDone ? "Every MaxN is verified" : "Review this survey"),
      h("p", { class: "muted" }, facts.filter(Boolean).join(" · ")),
    );
    const naming = named
      ? `${plural(named, "track")} named. Each name improves the suggestions.`
      : "Name a few tracks, and fishjax suggests the rest. Skip this to count all fish together.";
    fill(
      steps,
      step("Step 1", "Name species", naming, "species", nextScreen === "species"),
      step(
        "Step 2",
        "Verify MaxN",
        `${done} of ${tasks.length} verified.`,
        "verify",
        nextScreen === "verify" && !isDone,
        done / (tasks.length || 1),
      ),
      step(
        "Optional",
        "Learn from corrections",
        "Fine-tune the model on your confirmed frames, and count the rest again.",
        "learn",
        false,
      ),
    );
    drawRows();
    clearTimeout(timer);
    if (pending && isOpen) timer = setTimeout(refresh, 100);
  }

  return {
    element,
    refresh,
    shortcuts: [
      { keys: ["Enter"], text: "Continue", run: () => location.assign(`#${nextScreen}`) },
      { keys: ["/"], text: "Filter the deployments", run: () => search.focus() },
    ],
    close() {
      isOpen = false;
      clearTimeout(timer);
    },
  };
}
