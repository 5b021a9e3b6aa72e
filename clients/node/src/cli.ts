#!/usr/bin/env node
import { findEngine } from './engine/process.js';

try {
  // The engine takes this process's place, and so gets its signals and streams.
  process.execve?.(findEngine(), ['onceward', ...process.argv.slice(2)], process.env);
  throw new Error('this needs Node.js 22.18 or later, and a system other than Windows');
} catch (error) {
  console.error(`onceward: ${(error as Error).message}`);
  process.exitCode = 1;
}
