import assert from "node:assert/strict";
import { test } from "node:test";
import { diff } from "../../console/web/lib/diff.js";

function fewestChanges(old, fresh) {
  if (!old.length || !fresh.length) return old.length + fresh.length;
  if (old[0] === fresh[0]) return fewestChanges(old.slice(1), fresh.slice(1));
  return 1 + Math.min(fewestChanges(old.slice(1), fresh), fewestChanges(old, fresh.slice(1)));
}

test("a diff gives both texts back, with the fewest changes", () => {
  const texts = Array.from({ length: 80 }, (_, number) => [...(number + 1).toString(3)]);
  for (const [old, fresh] of texts.flatMap((old) => texts.map((fresh) => [old, fresh]))) {
    const lines = diff(old.join("\r\n"), fresh.join("\n"));
    const without = (change) => lines.filter((line) => line.change !== change).map((line) => line.text);
    assert.deepEqual([without("added"), without("removed")], [old, fresh]);
    assert.equal(without("same").length, fewestChanges(old, fresh));
  }
});
