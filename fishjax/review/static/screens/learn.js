/** Fine-tuning the model on the confirmed frames, and counting again with it. */

import { call } from "../api.js";
import { button, duration, fill, h, plural, progress } from "../dom.js";

/** @import { State } from "../api.js" */
/** @import { Screen } from "../main.js" */

const ADVISED_FRAMES = 30;

/** @returns {Screen} */
export function learnScreen() {
  const [facts, action, result] = [h("div"), h("div"), h("div")];
  let frames = 0;
  /** @type {State | undefined} */
  let state;
  let drawn = "";

  async function start() {
    if (!frames || state?.isLearning) return;
    await call("learn");
    draw(await call("state"));
  }

  /** @param {State} now */
  function draw(now) {
    state = now;
    const { isLearning, isLearningUnfinished, task, errors, learnedModel } = now;
    const key = JSON.stringify([isLearning, isLearning && task, errors, learnedModel, frames]);
    if (key === drawn) return;
    drawn = key;
    const title = isLearningUnfinished ? "Resume learning" : "Learn from corrections";
    fill(
      action,
      isLearning && h("h2", {}, `${task?.title ?? "Starting"}…`),
      isLearning && progress(task?.share ?? undefined),
      isLearning &&
        h(
          "p",
          { class: "muted" },
          "You can go on reviewing. The counts change only when it has finished.",
        ),
      !isLearning && button(title, "Enter", start, { class: "primary large", disabled: !frames }),
      errors.learning && h("p", { class: "error" }, errors.learning),
    );
    const model = /\s/.test(learnedModel ?? "") ? `"${learnedModel}"` : learnedModel;
    fill(
      result,
      learnedModel &&
        h(
          "section",
          { class: "panel" },
          h("h2", { class: "good" }, "✓ This survey uses a model that has learned from you"),
          h("p", { class: "muted" }, "To use it for the next survey of this site:"),
          h(
            "pre",
            {},
            `fishjax --config=survey --data=NEW_FOOTAGE --workdir=NEW_FOLDER --model=${model}`,
          ),
        ),
    );
  }

  async function refresh() {
    const found = await call("training_set");
    frames = found.frames;
    const footage = found.seconds
      ? `${duration(found.seconds)} of video`
      : plural(found.files, "still");
    fill(
      facts,
      h("h2", {}, `${plural(frames, "confirmed frame")} to learn from`),
      progress(Math.min(frames / ADVISED_FRAMES, 1)),
      h(
        "ul",
        { class: "muted" },
        h(
          "li",
          {},
          `About ${ADVISED_FRAMES} frames make a clear difference. Confirm them under Verify MaxN.`,
        ),
        h(
          "li",
          {},
          "Mark every fish in those frames, of any species. All else is learned as background.",
        ),
        h(
          "li",
          {},
          `Fine-tuning takes a few minutes. The ${footage} will then be processed again, which takes as long as it did the first time.`,
        ),
        h("li", {}, "Your names, corrected frames and verified counts stay as they are."),
      ),
    );
    if (state) draw(state);
  }

  const element = h(
    "div",
    { class: "page narrow" },
    h("h1", {}, "Learn from corrections"),
    h(
      "p",
      { class: "muted" },
      "If the model keeps missing fish, or finding things that are not fish, teach it.",
    ),
    h("section", { class: "panel" }, facts, action),
    result,
  );
  const shortcuts = [{ keys: ["Enter"], text: "Start learning", run: start }];
  return { element, refresh, onState: draw, shortcuts };
}
