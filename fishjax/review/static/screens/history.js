/** The newest edits, with who made them and when. Any one can be undone. */

import { call } from "../api.js";
import { button, fill, h } from "../dom.js";

/** @import { Screen } from "../main.js" */

/**
 * @typedef {object} Action
 * @property {number} action
 * @property {string} text
 * @property {string} file
 * @property {number} frame
 * @property {string} author
 * @property {string} time
 * @property {boolean} isUndone
 */

/** @returns {Screen} */
export function historyScreen() {
  const body = h("tbody");
  const titles = ["File", "Frame", "Edit", "By", "When", ""];
  const head = h("thead", {}, h("tr", {}, ...titles.map((title) => h("th", {}, title))));

  /** @param {Action} one */
  function row({ action, text, file, frame, author, time, isUndone }) {
    const toggle = () => call(isUndone ? "redo" : "undo", { action }).then(refresh);
    return h(
      "tr",
      { class: isUndone ? "undone" : "" },
      h("th", { scope: "row", title: file }, file),
      h("td", { class: "muted" }, frame),
      h("td", {}, text),
      h("td", {}, author),
      h("td", { class: "muted" }, new Date(time).toLocaleString()),
      h("td", { class: "number" }, button(isUndone ? "Redo" : "Undo", "", toggle)),
    );
  }

  async function refresh() {
    /** @type {{actions: Action[]}} */
    const { actions } = await call("history");
    const none = h("tr", {}, h("td", { colspan: titles.length, class: "muted" }, "No edits yet."));
    fill(body, ...(actions.length ? actions.map(row) : [none]));
  }

  const about = h(
    "p",
    { class: "muted" },
    "The newest edits. All of them are kept in survey.sqlite.",
  );
  const element = h(
    "div",
    { class: "page" },
    h("h1", {}, "History"),
    about,
    h("table", {}, head, body),
  );
  return { element, refresh };
}
