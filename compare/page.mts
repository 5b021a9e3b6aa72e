// The generated parts of docs/performance.md.

import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export const docs = join(import.meta.dirname, '../docs');

/** The page's text, with each part in the place of what stands between the markers of its name. */
export function pageWith(parts: Map<string, string>): string {
  let page = readFileSync(join(docs, 'performance.md'), 'utf8');
  for (const [name, text] of parts) {
    const opening = `<!-- scripts/compare writes: ${name} -->`;
    const closing = `<!-- end of ${name} -->`;
    const start = page.indexOf(opening);
    const end = page.indexOf(closing, start);
    if (start < 0 || end < 0) {
      throw new Error(`docs/performance.md needs the line ${opening}, and then ${closing}`);
    }
    page = `${page.slice(0, start)}${opening}\n\n${text}\n\n${page.slice(end)}`;
  }
  return page;
}

export function writePage(folder: string, page: string, chart: string): void {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'performance.md'), page);
  writeFileSync(join(folder, 'performance.svg'), chart);
}
