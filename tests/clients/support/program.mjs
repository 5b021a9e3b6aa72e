import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { until } from './waiting.mjs';

export function required(name) {
  assert.ok(process.env[name], `${name} is not set; tests/README.md says how to run these tests`);
  return process.env[name];
}

export const engine = required('ONCEWARD_ENGINE');
export const pathOf = (inProject) =>
  fileURLToPath(new URL(`../../../${inProject}`, import.meta.url));

/** A child process, and the lines that it has written. */
export class Program {
  lines = [];
  log = '';
  /** The exit status or the signal, once all processes that share its stderr have ended. */
  status;

  constructor(command, args, { parse = JSON.parse, cwd, env } = {}) {
    this.child = spawn(command, args, { cwd, env });
    this.child.on('error', (error) => (this.log += error.message));
    this.child.on('close', (status, signal) => (this.status = signal ?? status));
    this.child.stdin.on('error', () => undefined);
    this.child.stderr.setEncoding('utf8').on('data', (text) => {
      this.log += text;
      process.stderr.write(text);
    });
    let begun = '';
    this.child.stdout.setEncoding('utf8').on('data', (text) => {
      const lines = text.split('\n');
      lines[0] = begun + lines[0];
      begun = lines.pop();
      for (const line of lines) this.lines.push(parse(line));
    });
  }

  get hasEnded() {
    return this.status !== undefined;
  }

  async ended() {
    await until(() => this.hasEnded);
    assert.doesNotMatch(this.log, /Sanitizer|runtime error:/);
    return this.status;
  }

  /** As `until`, but it fails as soon as the program has ended. */
  until(condition) {
    const check = async () =>
      (await condition()) || (this.hasEnded && assert.fail(`it ended with ${this.status}`));
    return until(Object.assign(check, { toString: () => String(condition) }));
  }

  /** Each of the programs under test ends with its input. */
  async close() {
    this.child.stdin.end();
    this.child.kill('SIGCONT');
    try {
      await this.ended();
    } finally {
      this.child.kill('SIGKILL');
    }
  }
}
