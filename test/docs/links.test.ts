import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { inCheckout, MANUAL } from './examples.js';

const EXAMPLES = readdirSync(inCheckout('examples')).map((name) => `examples/${name}/README.md`);
const PAGES = [...readdirSync(inCheckout('')), ...EXAMPLES, ...MANUAL].filter(
  (path) => path.endsWith('.md') && existsSync(inCheckout(path)),
);

const proseOf = (page: string) => readFileSync(inCheckout(page), 'utf8').replace(/^ *(`{3,})[\s\S]*?^ *\1/gm, '');

/** The anchors that GitHub gives a page's headings. */
const anchorsOf = (page: string) =>
  [...proseOf(page).matchAll(/^#+ (.+)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, '')
      .replaceAll(' ', '-'),
  );

const linksOf = (page: string) =>
  [...proseOf(page).matchAll(/\]\((?![a-z]+:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
    page,
    target: path ? join(dirname(page), path) : page,
    anchor,
  }));

test('every relative link leads to a file, and its anchor to a heading', () => {
  const links = PAGES.flatMap(linksOf);
  const broken = links.filter(
    ({ target, anchor }) => !existsSync(inCheckout(target)) || (anchor && !anchorsOf(target).includes(anchor)),
  );
  expect(links.filter(({ anchor }) => anchor)).not.toEqual([]);
  expect(broken).toEqual([]);
});

test("the manual's index links to every page", () => {
  const listed = ['docs/README.md', ...linksOf('docs/README.md').map(({ target }) => target)];
  expect(MANUAL.filter((page) => !listed.includes(page))).toEqual([]);
});

test("no two pages of the manual share a file name, since a block is known by its page's name", () => {
  expect(new Set(MANUAL.map((page) => basename(page))).size).toBe(MANUAL.length);
});
