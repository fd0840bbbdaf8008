/** The frame around the screens: navigation, keys, undo, and the state of saving. */

import { call } from "./api.js";
import { ask, button, dialog, fill, h, part, toast } from "./dom.js";
import { historyScreen } from "./screens/history.js";
import { learnScreen } from "./screens/learn.js";
import { lengthsScreen } from "./screens/lengths.js";
import { overviewScreen } from "./screens/overview.js";
import { speciesScreen } from "./screens/species.js";
import { verifyScreen } from "./screens/verify.js";

/** @import { State } from "./api.js" */

/**
 * @typedef {object} Shortcut
 * @property {string[]} keys As `keyName` gives them.
 * @property {string} text What it does, for the list of keys.
 * @property {(key: string) => unknown} run
 */

/**
 * @typedef {object} Screen
 * @property {HTMLElement} element
 * @property {() => unknown} refresh Is called on opening, and when the survey has changed.
 * @property {(state: State) => void} [onState] Is called about once a second.
 * @property {Shortcut[]} [shortcuts]
 * @property {() => void} [close]
 */

/** @type {{name: string, title: string, open: (values: URLSearchParams) => Screen}[]} */
const SCREENS = [
  { name: "overview", title: "Overview", open: overviewScreen },
  { name: "species", title: "Name species", open: speciesScreen },
  { name: "verify", title: "Verify MaxN", open: verifyScreen },
  { name: "learn", title: "Learn", open: learnScreen },
  { name: "history", title: "History", open: historyScreen },
  { name: "lengths", title: "Lengths", open: lengthsScreen },
];
const POLL_MILLISECONDS = 1000;

/** @type {Screen | undefined} */
let screen;
/** @type {State | undefined} */
let state;

const status = button("", "", writeTables, { class: "status" });
const author = button("", "", askAuthor, {
  class: "quiet",
  title: "Edits are saved under this name",
});

/** @type {Shortcut[]} */
const SHORTCUTS = [
  {
    keys: SCREENS.map((_, index) => `${index + 1}`),
    text: "Go to a screen",
    run: (key) => location.assign(`#${SCREENS[Number(key) - 1].name}`),
  },
  { keys: ["Ctrl+z"], text: "Undo", run: () => undo("undo") },
  { keys: ["Ctrl+Shift+z", "Ctrl+y"], text: "Redo", run: () => undo("redo") },
  { keys: ["?"], text: "Show the keys", run: showKeys },
];

function navigate() {
  const [name, query] = location.hash.slice(1).split("?");
  const chosen = SCREENS.find((one) => one.name === name) ?? SCREENS[0];
  const links = SCREENS.map((one, index) => {
    const attributes = { href: `#${one.name}`, "aria-current": one === chosen && "page" };
    return h("a", attributes, one.title, h("kbd", {}, index + 1));
  });
  fill(part("#screens"), ...links);
  screen?.close?.();
  screen = chosen.open(new URLSearchParams(query));
  fill(part("main"), screen.element);
  if (state) screen.onState?.(state);
  screen.refresh();
}

/** @param {"undo" | "redo"} which */
async function undo(which) {
  const { text } = await call(which);
  toast(`${which === "undo" ? "Undone" : "Redone"}: ${text}`);
  await poll();
}

async function writeTables() {
  await call("write_tables");
  await poll();
}

function askAuthor() {
  const explanation = "It is saved with each edit, and appears as verified_by in maxn.csv.";
  ask("Your name", explanation, author.textContent, (name) => {
    localStorage.setItem("author", name.trim());
    return poll();
  });
}

function showKeys() {
  const rows = [...(screen?.shortcuts ?? []), ...SHORTCUTS].flatMap(({ keys, text }) => [
    h("dt", {}, ...keys.map((key) => h("kbd", {}, key.replace("Arrow", "")))),
    h("dd", {}, text),
  ]);
  dialog("Keys", h("dl", { class: "keys" }, ...rows));
}

/** @param {State} now */
function statusText({ task, tablesAreCurrent }) {
  if (task)
    return `${task.title}… ${task.share === null ? "" : `${Math.round(100 * task.share)}%`}`;
  return tablesAreCurrent ? "Saved · tables up to date" : "Saved · update the tables";
}

/** @param {string} text */
function showProblem(text) {
  fill(part("#problem"), text);
  part("#problem").hidden = !text;
}

async function poll() {
  const before = state;
  /** @type {State} */
  let now;
  try {
    now = await call("state");
  } catch (error) {
    showProblem(/** @type {Error} */ (error).message);
    return;
  }
  state = now;
  const { tables, suggestions } = now.errors;
  showProblem(
    (tables && `Your edits are saved, but the tables could not be written. ${tables}`) ||
      (suggestions ? `Species cannot be suggested. ${suggestions}` : ""),
  );
  document.title = `${now.title} · fishjax review`;
  fill(part("#title"), now.title);
  fill(status, statusText(now));
  status.classList.toggle("current", now.tablesAreCurrent && !now.task);
  status.title = `The tables and report.html are in ${now.workdir}`;
  fill(author, localStorage.getItem("author") || now.author);
  screen?.onState?.(now);
  if (before && before.revision !== now.revision) await screen?.refresh();
}

/** Such as `a`, `Shift+Enter` or `Ctrl+z`. Command counts as Ctrl. @param {KeyboardEvent} event */
function keyName({ key, ctrlKey, metaKey, shiftKey }) {
  const isSymbol = key.length === 1 && !/[a-z ]/i.test(key);
  const name = key === " " ? "Space" : key.length === 1 ? key.toLowerCase() : key;
  return `${ctrlKey || metaKey ? "Ctrl+" : ""}${shiftKey && !isSymbol ? "Shift+" : ""}${name}`;
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.defaultPrevented || event.altKey || document.querySelector("dialog")) return;
  const [name, { target }] = [keyName(event), event];
  if (target instanceof HTMLInputElement) {
    if (name === "Escape") target.blur();
    const isTyping = target.value || event.key.length === 1;
    if (isTyping && !(name.startsWith("Ctrl+") && !target.value)) return;
  }
  const isControl = target instanceof HTMLButtonElement || target instanceof HTMLAnchorElement;
  if (isControl && (name === "Enter" || name === "Space")) return;
  const all = [...(screen?.shortcuts ?? []), ...SHORTCUTS];
  const shortcut = all.find(({ keys }) => keys.includes(name));
  if (!shortcut) return;
  event.preventDefault();
  if (!event.repeat || !name.endsWith("Enter")) shortcut.run(name);
}

fill(
  part("#tools"),
  status,
  button("Undo", "", () => undo("undo"), { class: "quiet", title: "Ctrl+Z" }),
  button("Redo", "", () => undo("redo"), { class: "quiet", title: "Ctrl+Shift+Z" }),
  author,
  button("Keys", "?", showKeys, { class: "quiet" }),
);
addEventListener("hashchange", navigate);
addEventListener("keydown", onKey);
addEventListener("unhandledrejection", (event) => toast(event.reason.message, "error"));
navigate();
for (;;) {
  await poll().catch((error) => toast(error.message, "error"));
  await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
}
