import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { accessSync, constants } from 'node:fs';
import { join } from 'node:path';
import type { Message } from './protocol.js';

const ownEngine =
  'Build the program onceward, and put its path in ONCEWARD_ENGINE or in the option "engine"';

export function findEngine(given = process.env.ONCEWARD_ENGINE): string {
  const platform = `${process.platform} on ${process.arch}`;
  if (!given && platform !== 'linux on x64') {
    throw new Error(`the package's engine is for linux on x64, and not ${platform}. ${ownEngine}`);
  }
  const path = given || join(__dirname, '../../engine/bin/onceward');
  try {
    accessSync(path, constants.X_OK);
  } catch (cause) {
    throw new Error(`there is no engine that can be run at ${path}. ${ownEngine}`, { cause });
  }
  return path;
}

/** `ended` gives how the engine has ended, or null if that was with status 0. */
export function startEngine(path: string, cwd: string, receive: (message: Message) => void) {
  // In a group of its own, it survives a signal to this process's group, and can free the events.
  const child = spawn(path, ['attach'], { cwd, stdio: ['pipe', 'pipe', 2], detached: true });
  const { stdin, stdout } = child as ChildProcessWithoutNullStreams;
  const { promise: ended, resolve } = Promise.withResolvers<string | null>();
  child.on('error', (error) => resolve(error.message));
  child.on('close', (status, signal) => resolve(signal ?? (status ? `status ${status}` : null)));
  // A write fails only if the engine is gone, which `ended` tells.
  stdin.on('error', () => undefined);

  // node:readline would also end a line at U+2028, which a payload may hold.
  let begun = '';
  stdout.setEncoding('utf8').on('data', (chunk: string) => {
    const lines = chunk.split('\n');
    lines[0] = begun + lines[0];
    begun = lines.pop() ?? '';
    for (const line of lines) {
      if (line.startsWith('{')) receive(JSON.parse(line) as Message);
      else resolve(child.kill('SIGKILL') ? 'output that is not of the protocol' : null);
    }
  });
  // It writes at once, so a handler that then blocks or crashes cannot keep the message back.
  const send = (message: unknown) => void stdin.write(`${JSON.stringify(message)}\n`);
  return { send, kill: () => child.kill('SIGKILL'), ended };
}
