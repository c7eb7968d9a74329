// Nobody's work is lost or overwritten, and a draft that is shown as valid can be published.

import assert from "node:assert/strict";
import { test } from "node:test";
import { TOKENS, eventually } from "../support/weir.js";

async function replace({ editor }, old, text) {
  const source = await editor.inputValue();
  assert.ok(source.includes(old), source);
  await editor.fill(source.replace(old, text));
}

/** The second is asked to confirm before the first has published, so only the server can stop the second. */
async function publishAtOnce(first, second) {
  const dialog = second.page.getByRole("dialog");
  await second.button("Publish").click();
  await dialog.waitFor();
  await first.confirm("Publish");
  await first.sees(/version \d active/);
  await second.button("Publish", dialog).click();
  await second.sees("has been published meanwhile", second.page.locator(".toasts"));
}

export function editing(world) {
  const versions = async (id) => (await world.site.api(`/workflows/${id}`)).versions.map(({ name }) => name);
  const publish = (id, more = "") => {
    const source = `id: ${id}\nname: w${id}\ntype: t${id}\nrules:\n  busy: count > 1\nalert: {}\n${more}`;
    return world.site.api("/workflows", { source });
  };

  test("two people who start a new workflow at once each keep theirs", async () => {
    const [ann, bob] = await Promise.all([world.visit("/workflows/new"), world.visit("/workflows/new")]);
    await replace(ann, "my-workflow", "of-ann");
    await replace(bob, "my-workflow", "of-bob");
    await publishAtOnce(ann, bob);
    await bob.sees("The id 10001 belongs to of-ann", bob.card("Conflict"));
    await bob.button("Use the id 10002").click();
    await bob.card("Conflict").waitFor({ state: "detached" });
    await bob.confirm("Publish");
    await bob.sees("version 1 active");
    assert.deepEqual([await versions(10001), await versions(10002)], [["of-ann"], ["of-bob"]]);
  });

  test("a stale editor does not overwrite a newer version, and keeps its draft over a reload", async () => {
    await publish(20);
    const [ann, bob] = await Promise.all([world.visit("/workflows/20/edit"), world.visit("/workflows/20/edit")]);
    await replace(ann, "name: w20", "name: of-ann");
    await replace(bob, "name: w20", "name: of-bob");
    await publishAtOnce(ann, bob);
    assert.deepEqual(await versions(20), ["w20", "of-ann"]);

    await bob.page.reload();
    await bob.sees("Version 2 was published while you were editing", bob.card("Conflict"));
    await bob.sees("of-ann", bob.card("Conflict"));
    assert.match(await bob.editor.inputValue(), /of-bob/);
    assert.ok(await bob.button("Publish").isDisabled());
    await bob.button("Build on version 2").click();
    await bob.card("Changes from version 2").waitFor();
    await bob.confirm("Publish");
    await bob.sees("version 3 active");
    assert.deepEqual(await versions(20), ["w20", "of-ann", "of-bob"]);
  });

  test("signing out leaves no draft for the next person", async () => {
    const user = await world.visit("/workflows/1/edit");
    await replace(user, "10000", "31337");
    await user.button("Sign out").click();
    await user.signIn(TOKENS.admin);
    assert.doesNotMatch(await user.editor.inputValue(), /31337/);
  });

  test("a workflow with a file, a params file, an events file and a version number can be edited", async () => {
    const user = await world.visit("/workflows/3");
    await user.sees("This workflow comes from the file hot.yaml");
    await user.link("Edit").click();
    await user.sees("Valid: hot reads heat");
    await user.button("Run its tests").click();
    await user.sees("1 test passed");

    await replace(user, "matches >= 1", "matches >= 2");
    await user.button("Publish as shadow").click();
    const dialog = user.page.getByRole("dialog");
    await user.sees("Failed: three hot windows", dialog);
    await user.button("Publish anyway", dialog).click();
    await user.sees("version 5 in shadow");
    assert.deepEqual((await world.site.api("/workflows/3/versions/5")).content.params, { limit: 80 });

    await user.confirm("Stop the shadow");
    await user.page.getByText("version 5 in shadow").waitFor({ state: "detached" });
    const { active, shadow } = await world.site.api("/workflows/3");
    assert.deepEqual([active, shadow], [4, null]);
  });

  test("a draft that publishing would refuse is not shown as valid", async () => {
    await publish(21);
    const user = await world.visit("/workflows/21/edit");
    const source = await user.editor.inputValue();
    const refused = [
      `${source.replace("> 1", "> 2")}version: 1\n`,
      `${source.replace("t21", "heat")}match: value > 1\n`,
    ];
    for (const text of refused) {
      await user.editor.fill(text);
      await user.card("Draft").getByRole("alert").waitFor();
      assert.ok(await user.button("Publish").isDisabled());
      await user.editor.fill(source);
      await user.sees("Valid: w21");
      await eventually(() => user.button("Publish").isEnabled());
    }
  });
}
