// The differences between two texts, by line.

/** @typedef {{ change: "same" | "added" | "removed", text: string, line: number }} Line */

/** Beyond this many pairs of lines, all between the first and the last change is shown as replaced. */
const MOST_PAIRS = 4_000_000;

/**
 * @param {string[]} old
 * @param {string[]} fresh
 * @returns {(i: number, j: number) => number} The longest common subsequence of `old` from i and `fresh` from j.
 */
function commonLengths(old, fresh) {
  if (old.length * fresh.length > MOST_PAIRS) return () => 0;
  const width = fresh.length + 1;
  const table = new Uint16Array((old.length + 1) * width);
  const at = (/** @type {number} */ i, /** @type {number} */ j) => table[i * width + j] ?? 0;
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = fresh.length - 1; j >= 0; j--) {
      table[i * width + j] = old[i] === fresh[j] ? at(i + 1, j + 1) + 1 : Math.max(at(i + 1, j), at(i, j + 1));
    }
  }
  return at;
}

/**
 * A removed line has its number in `before`; the others have theirs in `after`.
 * @param {string} before
 * @param {string} after
 */
export function diff(before, after) {
  const [old = [], fresh = []] = [before, after].map((text) => text.trimEnd().split(/\r?\n/));
  const shortest = Math.min(old.length, fresh.length);
  let [head, tail] = [0, 0];
  while (head < shortest && old[head] === fresh[head]) head++;
  while (head + tail < shortest && old.at(-1 - tail) === fresh.at(-1 - tail)) tail++;
  const [oldEnd, freshEnd] = [old.length - tail, fresh.length - tail];
  const common = commonLengths(old.slice(head, oldEnd), fresh.slice(head, freshEnd));

  /** @type {Line[]} */
  const lines = [];
  for (let [i, j] = [0, 0]; i < old.length || j < fresh.length; ) {
    if (old[i] === fresh[j] && i < oldEnd === j < freshEnd) {
      lines.push({ change: "same", text: old[i++] ?? "", line: ++j });
    } else if (i < oldEnd && (j >= freshEnd || common(i + 1 - head, j - head) >= common(i - head, j + 1 - head))) {
      lines.push({ change: "removed", text: old[i] ?? "", line: ++i });
    } else {
      lines.push({ change: "added", text: fresh[j] ?? "", line: ++j });
    }
  }
  return lines;
}
