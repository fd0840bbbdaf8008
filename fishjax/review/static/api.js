/** Talking to the server. `fishjax/review/api/` has the calls. */

/**
 * @typedef {object} State
 * @property {string} workdir
 * @property {string} title
 * @property {string} author
 * @property {number} revision Rises with each change to the survey.
 * @property {string[]} classes
 * @property {{title: string, share: number | null} | null} task
 * @property {Record<string, string>} errors
 * @property {boolean} isGuessing
 * @property {boolean} isLearning
 * @property {boolean} isLearningUnfinished
 * @property {boolean} tablesAreCurrent
 * @property {string | null} learnedModel
 */

/** @typedef {[number, number, number, number]} Box x, y, width and height, in source pixels. */
/** @typedef {{label: string, maxn: number, auto: number, verifiedBy: string | null}} SpeciesRow */

export const UNNAMED = "fish";
export const NOT_A_FISH = "not a fish";
export const UNIDENTIFIABLE = "unidentifiable";

const CACHED_PICTURES = 60;

export class ServerError extends Error {
  isMoved = false;
}

/** @param {string} path @param {RequestInit} [options] */
async function request(path, options) {
  const response = await fetch(path, options).catch(() => null);
  if (!response || response.status === 403) {
    throw new ServerError(
      "fishjax has stopped, so nothing more can be saved. All earlier edits are safe. " +
        "Run it again, and open the new address.",
    );
  }
  if (response.ok) return response;
  const fallback = { error: "fishjax failed. The terminal has the details." };
  const { error, isMoved } = await response.json().catch(() => fallback);
  throw Object.assign(new ServerError(error), { isMoved });
}

/** @param {string} name @param {object} [values] @returns {Promise<any>} */
export async function call(name, values = {}) {
  const body = JSON.stringify({ author: localStorage.getItem("author"), ...values });
  return (await request(`api/${name}`, { method: "POST", body })).json();
}

/** @type {Map<string, Promise<Blob>>} */
const pictures = new Map();

/** A frame's picture. @param {{content: string, frame: number}} place */
export async function picture({ content, frame }) {
  const path = `frame/${content}/${frame}`;
  const blob = pictures.get(path) ?? request(path).then((response) => response.blob());
  pictures.delete(path);
  pictures.set(path, blob);
  for (const old of [...pictures.keys()].slice(0, -CACHED_PICTURES)) pictures.delete(old);
  try {
    return await createImageBitmap(await blob);
  } catch (error) {
    pictures.delete(path);
    throw error;
  }
}

/** Has a frame decoded before it is needed. @param {{content: string, frame: number}} place */
export function prefetch(place) {
  picture(place).then(
    (unused) => unused.close(),
    () => {},
  );
}

/** The address of a screen. @param {string} screen @param {Record<string, string>} [values] */
export function link(screen, values = {}) {
  return `#${screen}?${new URLSearchParams(values)}`;
}
