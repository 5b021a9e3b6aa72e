// The dead letters change while the dashboard waits for an answer to its question.

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inScene, launchChromium, shows, signedIn } from './harness.js';

const failing = `
[[subscriber]]
name = "crm"
type = "sql"
tags = ["*"]
sql = "INSERT INTO missing VALUES (:id)"
max_attempts = 1
`;

/** @param {import('./harness.js').Scene} scene */
async function repairsOnlyWhatItAskedAbout({ outbox, page }) {
  const events = join(outbox.directory, 'events.jsonl');
  const work = () => outbox.workOnce(failing);
  /** @type {(count: number, tag: string) => void} */
  const fail = (count, tag) => {
    writeFileSync(events, `{"tag":"${tag}","payload":1}\n`.repeat(count));
    outbox.run('append', '--file', events);
    work();
  };
  const dead = (/** @type {string} */ tag) =>
    outbox.rows(`failed_at IS NOT NULL AND event_tag = '${tag}'`);
  const { url } = await signedIn({ outbox, page });

  /** @type {(route: string, name: string, question: string) => Promise<void>} */
  const open = async (route, name, question) => {
    await page.goto('about:blank');
    await page.goto(`${url}#/${route}`);
    await page.getByRole('main').getByRole('button', { name, exact: true }).click();
    await shows(page.getByRole('dialog'), `${question}?`);
  };
  /** @type {(name: string, outcome: string) => Promise<void>} */
  const confirm = async (name, outcome) => {
    await page.getByRole('dialog').getByRole('button', { name }).click();
    await shows(page.getByRole('status'), outcome);
  };

  // A colleague clears them all, and fewer new ones fail.
  fail(5, 'first');
  await open('dead', 'Discard all', 'Discard 5 dead letters');
  outbox.run('discard', '--all');
  fail(3, 'second');
  await confirm('Discard 5', 'gone already');
  assert.equal(dead('second'), 3);

  // A colleague clears one of a group, and another of that cause fails.
  await open('dead', 'Discard', 'Discard 3 dead letters');
  outbox.run('discard', outbox.sql('SELECT id FROM outbox_events LIMIT 1'));
  fail(2, 'third');
  await confirm('Discard 3', 'Discarded 2 dead letters.');
  assert.deepEqual([dead('second'), dead('third')], [0, 2]);

  // Many more fail.
  await open('dead', 'Requeue all', 'Requeue 2 dead letters');
  fail(20, 'fourth');
  await confirm('Requeue 2', 'Requeued 2 dead letters.');
  assert.deepEqual([dead('third'), dead('fourth')], [0, 20]);

  // A colleague requeues the one event, and it fails anew.
  const id = outbox.sql("SELECT id FROM outbox_events WHERE event_tag = 'fourth' LIMIT 1");
  await open(`event?id=${id}`, 'Discard', 'Discard 1 dead letter');
  outbox.run('requeue', id);
  work();
  await confirm('Discard 1', 'gone already');
  assert.equal(dead('fourth'), 20);
}

const browser = await launchChromium();
await inScene(browser, {}, repairsOnlyWhatItAskedAbout).finally(() => browser.close());
