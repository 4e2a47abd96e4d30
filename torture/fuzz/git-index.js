// Indexes that git wrote, damaged. What Sluice says of one is held against what git then reads in it.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { decodeName } from '../../dist/base/names.js';
import { GitIndex, stagesTheSame } from '../../dist/fs/overlay/git/git-index.js';
import { damage, damaged } from './damage.js';

const FILES = ['a', 'a.b', 'd/e/long-name', 'd/e/long-other', 'é'];
const FORMATS = { sha1: 20, sha256: 32 };

export function property(directory, note) {
  const env = { PATH: process.env.PATH, HOME: directory, GIT_CONFIG_NOSYSTEM: '1' };
  const listing = ({ cwd }, bytes) => {
    writeFileSync(join(cwd, '.git/index'), bytes);
    const { status, stdout } = spawnSync('git', ['ls-files', '--stage', '-v', '-z'], { cwd, env });
    return status === 0 ? decodeName(stdout).split('\0').slice(0, -1) : undefined;
  };
  const samples = Object.keys(FORMATS).flatMap((format) =>
    [2, 3, 4].map((version) => {
      const cwd = join(directory, format + version);
      execFileSync('git', ['init', '-q', `--object-format=${format}`, cwd], { env });
      const git = (args, input = '') => String(execFileSync('git', args.split(' '), { cwd, env, input })).trim();
      const id = git('hash-object -w --stdin');
      git(
        `update-index --index-version ${version} --index-info`,
        FILES.map((file) => `100644 ${id}\t${file}\n`).join(''),
      );
      if (version > 2) git('update-index --skip-worktree a.b');
      git('write-tree');
      const bytes = readFileSync(join(cwd, '.git/index'));
      return { cwd, format, bytes, listed: listing({ cwd }, bytes) };
    }),
  );
  return fc.property(fc.nat(samples.length - 1), damage, (index, damage) => {
    const sample = samples[index];
    const body = damaged(sample.bytes.subarray(0, -FORMATS[sample.format]), damage);
    const bytes = Buffer.concat([body, createHash(sample.format).update(body).digest()]);
    const paths = [];
    const isIndex = GitIndex.parse(bytes, [FORMATS[sample.format]])?.stagesOnly((path) => paths.push(path) > 0);
    const isSame = stagesTheSame(sample.bytes, bytes);
    if (!isIndex && !isSame) return void note('no index');
    const listed = listing(sample, bytes);
    if (!listed) return void note('refused by git');
    if (isSame) assert.deepEqual(listed, sample.listed);
    for (const line of isIndex ? listed : []) assert.ok(paths.includes(line.slice(line.indexOf('\t') + 1)), line);
    note(isSame ? 'same' : 'different');
  });
}
