import fc from 'fast-check';
import { expect, test } from 'vitest';
import { collect } from '../../../test/support/temporary.js';
import { Workspace } from '../../index.js';

const OPS = ['read', 'write', 'create', 'delete', 'list'];
const FILES = ['/a/a/a', '/a/a/x.env', '/a/ab', '/ab/a', '/b/a/b', '/x.env'];
/** Each glob with its meaning, spelled without a glob library. */
const GLOBS = {
  '**/x.env': (parts) => parts.at(-1) === 'x.env',
  '*.env': (parts) => parts.at(-1).endsWith('.env'),
  '**/b/**': (parts) => parts.at(-1) === 'b',
  'a/*': (parts) => parts.length === 2 && parts[0] === 'a',
  '*/a/b': (parts) => parts.length === 3 && parts[1] === 'a' && parts[2] === 'b',
  ab: (parts) => parts.at(-1) === 'ab',
};

const partsOf = (path) => path.split('/').filter(Boolean);
const startsWith = (path, prefix) => partsOf(prefix).every((part, i) => partsOf(path)[i] === part);
const andAbove = (path) => partsOf(path).map((_, i, parts) => `/${parts.slice(0, i + 1).join('/')}`);

/** The rules as the manual words them, with no index and no cache. */
function reference(rules) {
  const prefixes = rules.filter((rule) => rule.prefix);
  if (prefixes.length === 0) prefixes.push({ prefix: '/', ops: OPS });
  const area = (path) =>
    prefixes.filter(({ prefix }) => startsWith(path, prefix)).sort((a, b) => b.prefix.length - a.prefix.length)[0];
  const globs = (path) => rules.filter(({ glob }) => glob && andAbove(path).some((at) => GLOBS[glob](partsOf(at))));
  const may = (path, op) => [area(path), ...globs(path)].every((rule) => rule?.ops.includes(op));
  const leadsOn = (path) =>
    prefixes.some(({ prefix, ops }) => ops.length > 0 && prefix !== path && startsWith(prefix, path)) &&
    OPS.some((op) => globs(path).every(({ ops }) => ops.includes(op)));
  const isGranted = (path) => OPS.some((op) => may(path, op));
  return { area, may, leadsOn, isGranted };
}

function expectedToPass(rules, tree, [call, path, to]) {
  const { area, may, leadsOn, isGranted } = reference(rules);
  const reaches = (target) => andAbove(target).every((at) => isGranted(at) || (leadsOn(at) && tree.get(at) !== 'file'));
  const mayMove = (from, onto) =>
    (area(from) === area(onto)
      ? [from, onto].every((end) => may(end, 'write') && may(end, 'create'))
      : may(from, 'read') && may(from, 'delete') && may(onto, 'create')) &&
    ['read', 'write', 'delete'].every((op) => may(from, op) || !may(onto, op));
  if (!reaches(path)) return false;
  if (call === 'stat') return true;
  if (call === 'readFile') return may(path, 'read');
  if (call === 'readdir') return may(path, 'list') || leadsOn(path);
  if (call === 'unlink') return may(path, 'delete');
  if (call === 'mkdir') return may(path, 'create');
  if (call === 'writeFile') return may(path, 'write') && (tree.has(path) || may(path, 'create'));
  const moved = [...tree.keys()].filter((each) => startsWith(each, path));
  return (
    reaches(to) &&
    (!tree.has(to) || may(to, 'write')) &&
    moved.every((each) => mayMove(each, to + each.slice(path.length)))
  );
}

/** Whether a call would succeed without any rules. */
function isPossible(tree, [call, path, to]) {
  const hasParent = (target) =>
    andAbove(target)
      .slice(0, -1)
      .every((at) => tree.get(at) === 'directory');
  if (call === 'writeFile') return hasParent(path) && tree.get(path) !== 'directory';
  if (call === 'mkdir') return hasParent(path) && !tree.has(path);
  if (call === 'readFile' || call === 'unlink') return tree.get(path) === 'file';
  if (call === 'readdir') return tree.get(path) === 'directory';
  if (call === 'stat') return tree.has(path);
  const fits = !tree.has(to) || (tree.get(to) === 'file' && tree.get(path) === 'file');
  return tree.has(path) && hasParent(to) && fits && !startsWith(to, path);
}

async function treeOf(fs, directory = '', tree = new Map()) {
  for (const { name, stats } of await fs.readdirPlus(`${directory}/`)) {
    tree.set(`${directory}/${name}`, stats.isFile() ? 'file' : 'directory');
    if (stats.isDirectory()) await treeOf(fs, `${directory}/${name}`, tree);
  }
  return tree;
}

const path = fc.oneof(
  fc.constantFrom(...FILES.flatMap(andAbove)),
  fc
    .array(fc.constantFrom('a', 'ab', 'b', 'x.env'), { minLength: 1, maxLength: 3 })
    .map((parts) => `/${parts.join('/')}`),
);
const ops = fc.oneof(fc.subarray(OPS), fc.subarray(OPS, { minLength: 3 }), fc.constant(OPS));
const policy = fc.uniqueArray(
  fc.oneof(
    { weight: 3, arbitrary: fc.record({ prefix: fc.oneof(fc.constant('/'), path), ops }) },
    fc.record({ glob: fc.constantFrom(...Object.keys(GLOBS)), ops }),
  ),
  { maxLength: 6, selector: (rule) => rule.prefix ?? rule.glob },
);
const call = fc.oneof(
  fc.tuple(fc.constantFrom('stat', 'readFile', 'readdir', 'unlink', 'mkdir'), path),
  fc.tuple(fc.constant('writeFile'), path, fc.constant('text')),
  fc.tuple(fc.constant('rename'), path, path),
);

test('the gate decides as a plain reading of the rules does, and logs each refusal', async () => {
  const seen = { allowed: 0, refused: 0 };
  const property = fc.asyncProperty(policy, fc.array(call, { minLength: 40, maxLength: 60 }), async (rules, calls) => {
    const written = rules.map((rule) => (rule.prefix ? { ...rule, prefix: `/workspace${rule.prefix}` } : { ...rule }));
    await using workspace = await Workspace.open({ path: ':memory:', policy: { rules: written } });
    for (const file of FILES) await workspace.fs.writeFile(file, file);
    const { fs } = workspace.agent('tester');
    let [tree, refusals] = [await treeOf(workspace.fs), 0];
    for (const step of calls) {
      if (!isPossible(tree, step)) continue;
      const passes = expectedToPass(rules, tree, step);
      const outcome = await fs[step[0]](...step.slice(1)).then(
        () => 'ok',
        (error) => error.code,
      );
      expect([step, outcome]).toEqual([step, passes ? 'ok' : 'EACCES']);
      const after = await treeOf(workspace.fs);
      if (!passes) expect(after).toEqual(tree);
      tree = after;
      refusals += passes ? 0 : 1;
      seen[passes ? 'allowed' : 'refused']++;
    }
    expect(await collect(workspace.events({ denied: true }))).toHaveLength(refusals);
  });
  await fc.assert(property, { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 200) });
  expect(Math.min(seen.allowed, seen.refused)).toBeGreaterThan(500);
});
