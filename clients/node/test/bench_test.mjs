import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { onStores } from './support.mjs';

const main = join(import.meta.dirname, '../bench/main.mts');

// Each checks its own result, and exits 1 if that is wrong.
for (const [workload, events, ...more] of [
  ['drain', 300],
  ['effect', 100],
  ['effect-shared', 100],
  ['effect-batch', 300],
  ['latency', 3],
  ['takeover', 1],
  ['chaos', 400, '--faults', 4],
]) {
  onStores(`the workload ${workload} finds its result right`, async ({ db }) => {
    const flags = ['--workload', workload, '--db', db, '--events', events, ...more].map(String);
    const { stdout } = await promisify(execFile)('node', ['--no-warnings', main, ...flags]);
    assert.equal(JSON.parse(stdout).events, events);
  });
}
