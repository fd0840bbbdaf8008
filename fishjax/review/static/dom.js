/** Building elements. Text is always set as text, so a name can never become markup. */

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  const shown = children.filter((child) => child || child === 0);
  element.replaceChildren(...shown.map((child) => (child instanceof Node ? child : `${child}`)));
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes A function is a listener, as in `onclick`.
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined) element.setAttribute(name, `${value}`);
  }
  fill(element, ...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {Attributes} [attributes] @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} K
 * @param {K} tag @param {Attributes} [attributes] @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} selector An element of index.html. */
export function part(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/**
 * A button that shows its key. A click leaves the focus alone, so the keys keep working.
 * @param {string} text @param {string} key @param {() => unknown} onclick
 * @param {Attributes} [attributes]
 */
export function button(text, key, onclick, attributes = {}) {
  const onmousedown = (/** @type {Event} */ event) => event.preventDefault();
  const all = { type: "button", onclick: () => onclick(), onmousedown, ...attributes };
  return h("button", all, text, key && h("kbd", {}, key));
}

/** @param {number | undefined} share From 0 to 1, or undefined if it is not known. */
export function progress(share) {
  return h("progress", { max: 1, value: share });
}

/** @param {number} seconds */
export function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  const [hours, minutes] = [Math.floor(tenths / 36000), Math.floor(tenths / 600) % 60];
  const rest = ((tenths % 600) / 10).toFixed(1).padStart(4, "0");
  return hours ? `${hours}:${`${minutes}`.padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** @param {number} count @param {string} noun */
export function plural(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

let toastTimer = 0;

/** @param {string} text @param {"done" | "error"} [kind] */
export function toast(text, kind = "done") {
  const element = part("#toast");
  fill(element, h("span", { class: kind }, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), kind === "error" ? 8000 : 3500);
}

/** Opens a dialog, which Escape closes. @param {string} title @param {Child[]} children */
export function dialog(title, ...children) {
  const attributes = { "aria-label": title, closedby: "any", onclose: () => element.remove() };
  /** @type {HTMLDialogElement} */
  const element = h("dialog", attributes, h("h2", {}, title), ...children);
  document.body.append(element);
  element.showModal();
  return element;
}

/**
 * Asks for a line of text. The dialog stays open while `onSubmit` fails.
 * @param {string} title @param {string} explanation @param {string} value
 * @param {(text: string) => unknown} onSubmit
 */
export function ask(title, explanation, value, onSubmit) {
  const input = h("input", { value, "aria-label": title, spellcheck: "false" });
  const problem = h("p", { class: "error" });
  const onsubmit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    try {
      await onSubmit(input.value);
      opened.close();
    } catch (error) {
      fill(problem, /** @type {Error} */ (error).message);
    }
  };
  const form = h("form", { onsubmit }, input, h("button", { class: "primary" }, "OK"));
  const opened = dialog(title, h("p", { class: "muted" }, explanation), form, problem);
  input.select();
}
