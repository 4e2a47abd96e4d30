import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { runtimeDirectory } from '../../src/platform/runtime-directory.js';
import { makeProject } from './sluice.js';

/** A project whose person has these files in their home directory. */
export function makeHome(files = {}, projectFiles = {}) {
  const project = makeProject(projectFiles);
  const path = (name) => join(project.env.HOME, name);
  const write = (name, content) => {
    mkdirSync(dirname(path(name)), { recursive: true });
    writeFileSync(path(name), content, { mode: content.startsWith('#!') ? 0o755 : 0o644 });
  };
  for (const [name, content] of Object.entries(files)) write(name, content);
  const read = (name) => readFileSync(path(name), 'utf8');
  const list = () => readdirSync(path('.'), { recursive: true }).sort();
  const runArgs = (script, flags = []) => ['run', '--session', 's', ...flags, '--', 'bash', '-ec', script];
  const run = (script, flags = [], env = {}) => project.sluice(runArgs(script, flags), { env });
  return { project, path, write, read, list, run, start: (script, flags) => project.start(runArgs(script, flags)) };
}

/** Puts on the PATH a bubblewrap that, like those before 0.11, knows no overlays. */
export async function useOldBubblewrap(project) {
  const real = (await project.sh('command -v bwrap')).stdout.trim();
  const wrapper = join(project.root, 'bin/bwrap');
  const refusal = 'case "$*" in *--overlay-src*) echo "bwrap: Unknown option --overlay-src" >&2; exit 1; esac';
  writeFileSync(wrapper, `#!/bin/sh\n${refusal}\nexec ${real} "$@"\n`, { mode: 0o755 });
  const verdict = `overlay-${statSync(wrapper).ino}-`;
  onTestFinished(() => {
    for (const name of readdirSync(runtimeDirectory())) {
      if (name.startsWith(verdict)) rmSync(join(runtimeDirectory(), name));
    }
  });
}
