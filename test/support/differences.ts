import { execFileSync } from 'node:child_process';
import {
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  rmSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { compareNames, decodeName, encodeName } from '../../src/base/names.js';
import type { Difference, Version } from '../../src/review/diff/change.js';

const GIT_ENV = {
  PATH: process.env.PATH,
  GIT_CONFIG_GLOBAL: '/dev/null',
  GIT_CONFIG_NOSYSTEM: '1',
  GIT_AUTHOR_NAME: 'Test',
  GIT_AUTHOR_EMAIL: 'test@example.com',
  GIT_COMMITTER_NAME: 'Test',
  GIT_COMMITTER_EMAIL: 'test@example.com',
};

export type Tree = Map<string, { mode: number; bytes: Buffer }>;

/** An empty directory, with a private parent, that is removed when the test ends. */
export function scratchDirectory(): string {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'sluice-review-')));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  mkdirSync(join(root, 'project'));
  return join(root, 'project');
}

export function bash(cwd: string, script: string, input?: Uint8Array): Buffer {
  return execFileSync('bash', ['--norc', '-ec', script], {
    cwd,
    env: GIT_ENV,
    input,
    stdio: 'pipe',
    maxBuffer: 2 ** 28,
  });
}

export function readTree(root: string, directory = '', tree: Tree = new Map()): Tree {
  const onHost = (path: string) => Buffer.from(encodeName(root + path));
  for (const name of readdirSync(onHost(directory), 'buffer')) {
    const path = `${directory}/${decodeName(name)}`;
    const entry = lstatSync(onHost(path));
    let bytes = Buffer.alloc(0);
    if (entry.isFile()) bytes = readFileSync(onHost(path));
    if (entry.isSymbolicLink()) bytes = readlinkSync(onHost(path), 'buffer');
    tree.set(path, { mode: entry.mode, bytes });
    if (entry.isDirectory()) readTree(root, path, tree);
  }
  return tree;
}

export function versionOf(bytes: Buffer, mode = 0o100644): Version {
  async function* pieces() {
    for (let at = 0; at < bytes.length; at += 65536) yield bytes.subarray(at, at + 65536);
  }
  return { mode, size: bytes.length, content: async () => pieces() };
}

/** Runs `script` in `project` and puts the project back as it was. Gives what it changed, and the tree it left. */
export function tryOut(project: string, script: string): { differences: Difference[]; result: Tree } {
  const original = readTree(project);
  bash(project, `cp -a . ../original; ${script}`);
  const result = readTree(project);
  bash(join(project, '..'), 'rm -rf project; mv original project');
  const differences = [...new Set([...original.keys(), ...result.keys()])].sort(compareNames).flatMap((path) => {
    const [before, after] = [original.get(path), result.get(path)];
    if (before && after && before.mode === after.mode && before.bytes.equals(after.bytes)) return [];
    return {
      path,
      before: before && versionOf(before.bytes, before.mode),
      after: after && versionOf(after.bytes, after.mode),
    };
  });
  return { differences, result };
}
