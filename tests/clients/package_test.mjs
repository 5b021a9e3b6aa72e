// Makes the npm package with this build's program, and uses it from an empty folder.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { test } from 'node:test';
import { emptyPostgres, eventually, tempFolder } from '../../clients/node/test/support.mjs';

const root = resolve(import.meta.dirname, '../..');
const { ONCEWARD_ENGINE: program, ...env } = process.env;

const pack = `source scripts/lib/common.sh; source scripts/lib/node.sh; source scripts/lib/portable.sh
  make_portable_tree "$1" "$2/portable"; make_npm_package "$2/portable" "$2"`;

test('the npm package is the whole set-up', async (t) => {
  const packages = tempFolder(t);
  execFileSync('bash', ['-c', pack, 'pack', program, packages], { cwd: root });
  const tarball = readdirSync(packages).find((name) => /^onceward-[\d.]+\.tgz$/.test(name));
  const cwd = join(packages, 'an app');
  mkdirSync(cwd);
  const run = (command, more = {}) =>
    execFileSync('bash', ['-c', command], { cwd, env: { ...env, ...more }, encoding: 'utf8' });
  const install = (names) => run(`npm install --prefix . --prefer-offline --no-audit ${names}`);
  install(`../${tarball}`);

  await t.test("the README's sample delivers an event, and npx shows that", async () => {
    const readme = readFileSync(join(root, 'README.md'), 'utf8');
    writeFileSync(join(cwd, 'app.mts'), /```ts\n(.*?)```/s.exec(readme)[1]);
    const app = spawn('node', ['--no-warnings', 'app.mts'], { cwd, env, stdio: [0, 'pipe', 2] });
    try {
      assert.equal(String(await once(app.stdout, 'data')), 'counted a rule of acme\n');
      await eventually(() => run('npx onceward list --db app.db').includes('processed'));
    } finally {
      app.kill();
    }
    assert.throws(() => run('npx onceward nonsense 2>&1'), { status: 2 });
  });

  await t.test('require and import give the same package', () => {
    const same = `import('onceward').then((m) => console.log(m.Relay === require('onceward').Relay))`;
    assert.equal(run(`node --eval "${same}"`), 'true\n');
  });

  await t.test('the examples have the right types, and run', async () => {
    const { devDependencies: versions } = JSON.parse(
      readFileSync(`${root}/clients/node/package.json`),
    );
    install(
      Object.entries(versions)
        .map((each) => each.join('@'))
        .join(' '),
    );
    cpSync(join(root, 'examples/node'), join(cwd, 'examples'), { recursive: true });
    run('npx tsc --project examples');
    run('node --no-warnings examples/kysely.ts');
    for (const example of ['shop', 'drizzle']) {
      const { db, drop } = await emptyPostgres();
      t.after(drop);
      run(`node --no-warnings examples/${example}.ts`, { DATABASE_URL: db });
    }
  });
});
