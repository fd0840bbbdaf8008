/** Choosing a species by typing a part of its name. */

import { call } from "./api.js";
import { dialog, fill, h } from "./dom.js";

const MAX_OPTIONS = 8;

/** Whether each typed word starts a word of the name, as `da ret` does. @param {string} name @param {string} typed */
function matches(name, typed) {
  const words = name.toLowerCase().split(/\s+/);
  return typed.split(/\s+/).every((start) => words.some((word) => word.startsWith(start)));
}

export class SpeciesPicker {
  /** @type {string[]} */
  #names = [];
  /** @type {string[]} */
  #options = [];
  #active = -1;
  #suggestion = "";
  #list = h("div", { class: "options", role: "listbox", id: "species-options" });
  input = h("input", {
    placeholder: "Type a species…",
    role: "combobox",
    "aria-label": "Species",
    "aria-controls": "species-options",
    autocomplete: "off",
    spellcheck: "false",
    oninput: () => this.#filter(),
    onkeydown: (event) => this.#onKey(event),
  });
  element = h("div", { class: "picker" }, this.input, this.#list);

  /** @param {(species: string) => unknown} onPick */
  constructor(onPick) {
    this.onPick = onPick;
  }

  async loadNames() {
    const { names } = await call("species_names");
    if (`${names}` === `${this.#names}`) return;
    this.#names = names;
    this.#filter();
  }

  /** Enter picks the suggestion while nothing is typed. @param {string} suggestion */
  suggest(suggestion) {
    if (suggestion === this.#suggestion) return;
    this.#suggestion = suggestion;
    this.#filter();
  }

  #filter() {
    const typed = this.input.value.trim();
    const lower = typed.toLowerCase();
    const exact = this.#names.find((name) => name.toLowerCase() === lower);
    const first = exact ?? (matches(this.#suggestion, lower) ? this.#suggestion : "");
    const others = this.#names.filter((name) => name !== first && matches(name, lower));
    this.#options = [...(first ? [first] : []), ...others].slice(0, MAX_OPTIONS);
    if (typed && !exact) this.#options.push(typed);
    this.#active = typed || first ? 0 : -1;
    this.#draw();
  }

  #draw() {
    const options = this.#options.map((name, index) => {
      const note = name === this.#suggestion ? "suggested" : !this.#names.includes(name) && "new";
      const attributes = {
        role: "option",
        "aria-selected": `${index === this.#active}`,
        onmousedown: (/** @type {Event} */ event) => event.preventDefault(),
        onclick: () => this.#pick(name),
      };
      return h("div", attributes, h("span", {}, name), note && h("small", {}, note));
    });
    fill(this.#list, ...options);
  }

  /** @param {string} name */
  #pick(name) {
    this.input.value = "";
    this.#filter();
    this.onPick(name);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const count = this.#options.length;
    if (event.isComposing) return;
    if (event.key === "ArrowDown") this.#active = (this.#active + 1) % count;
    else if (event.key === "ArrowUp")
      this.#active = (Math.max(this.#active, 0) + count - 1) % count;
    else if (event.key !== "Enter" || event.shiftKey) return;
    else if (this.#active >= 0 && !event.repeat) this.#pick(this.#options[this.#active]);
    event.preventDefault();
    this.#draw();
  }
}

/** @param {string} title @param {string} suggestion @param {(species: string) => unknown} onPick */
export function pickSpecies(title, suggestion, onPick) {
  const picker = new SpeciesPicker((species) => {
    opened.close();
    opened.remove();
    onPick(species);
  });
  const opened = dialog(title, picker.element);
  picker.suggest(suggestion);
  return picker.loadNames();
}
