// Seeded changes to a project's files, and what the files are after each.
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { seeded } from './random.js';

const SIZES = [0, 10, 900, 5000, 70_000, 200_000];
const KINDS = ['put', 'put', 'put', 'append', 'append', 'truncate', 'rename', 'remove', 'move-directory'];
/** Where a file is written before it gets its name. */
export const DRAFT = '/draft';

const text = (label, size) => Buffer.alloc(size, `${label}\n`);

/** `states[i]` maps each path to its contents after `i` steps. */
export function workload(seed, length) {
  const { pick, below } = seeded(seed);
  const start = new Map();
  for (let i = 0; i < 12; i++) start.set(`/d${i % 3}/f${i}`, text(`project ${i}`, pick(SIZES)));
  const [states, steps] = [[start], []];
  for (let i = 0; i < length; i++) {
    const files = new Map(states[i]);
    const kind = files.size < 4 ? 'put' : pick(KINDS);
    const path = pick([...files.keys()]);
    const fresh = `${below(4) === 0 ? `/n${i}` : dirname(path)}/g${i}`;
    const step = { kind, path, data: text(`step ${i}`, pick(SIZES)) };
    if (kind === 'put') {
      step.path = pick([path, fresh]);
      files.set(step.path, step.data);
    } else if (kind === 'append') {
      files.set(path, Buffer.concat([files.get(path), step.data]));
    } else if (kind === 'truncate') {
      step.size = below(files.get(path).length);
      files.set(path, files.get(path).subarray(0, step.size));
    } else if (kind === 'remove') {
      files.delete(path);
    } else {
      step.path = kind === 'rename' ? path : dirname(path);
      step.to = kind === 'rename' ? `${dirname(path)}/r${i}` : `/m${i}`;
      for (const [old, data] of states[i]) {
        if (old !== step.path && dirname(old) !== step.path) continue;
        files.delete(old);
        files.set(step.to + old.slice(step.path.length), data);
      }
    }
    steps.push(step);
    states.push(files);
  }
  return { steps, states };
}

/** `fs` is the SDK's, or one of `onHost`. */
export function perform(fs, { kind, path, data, size, to }) {
  if (kind === 'put') return fs.writeFile(path, data);
  if (kind === 'append') return fs.appendFile(path, data);
  if (kind === 'truncate') return fs.truncate(path, size);
  return kind === 'remove' ? fs.unlink(path) : fs.rename(path, to);
}

export function writeTree(root, files) {
  for (const [path, data] of files) {
    mkdirSync(dirname(root + path), { recursive: true });
    writeFileSync(root + path, data);
  }
}

export function readTree(root) {
  const entries = existsSync(root) ? readdirSync(root, { recursive: true, withFileTypes: true }) : [];
  const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  return new Map(paths.map((path) => [`/${relative(root, path)}`, readFileSync(path)]));
}

export async function readWorkspace({ fs }, directory = '', files = new Map()) {
  for (const { name, stats } of await fs.readdirPlus(directory || '/')) {
    const path = `${directory}/${name}`;
    if (stats.isDirectory()) await readWorkspace({ fs }, path, files);
    else if (path !== DRAFT) files.set(path, await fs.readFile(path));
  }
  return files;
}

export const differences = (a, b) =>
  [...new Set([...a.keys(), ...b.keys()])].filter(
    (path) => !(a.has(path) && b.has(path) && a.get(path).equals(b.get(path))),
  );

export function expectOneOf(files, states, what) {
  const nearest = states.map((state) => differences(files, state)).sort((a, b) => a.length - b.length)[0];
  if (nearest.length > 0) throw new Error(`${what} is in a state that never was. It differs at ${nearest.join(' ')}`);
}
