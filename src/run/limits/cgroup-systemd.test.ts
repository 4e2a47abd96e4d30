import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { temporaryDirectory } from '../../../test/support/temporary.js';
import { prepareScope } from './cgroup-systemd.js';

/** Prepares a scope with a stand-in for systemd-run, since one machine has one version at most. */
function scopeWith(complaint: string, about: string) {
  const directory = temporaryDirectory();
  const script = `#!/bin/sh
    case "$*" in --version) echo 'systemd 252';; *${about}*) echo '${complaint}' >&2; exit 1;; *) echo /slice/scope;; esac`;
  writeFileSync(join(directory, 'systemd-run'), script, { mode: 0o755 });
  vi.stubEnv('PATH', directory);
  onTestFinished(() => void vi.unstubAllEnvs());
  return prepareScope('test.slice', [{ controller: 'memory', value: 2 ** 30 }]);
}

test('a scope goes on after one of its processes is killed for memory', async () => {
  const { prefix } = await scopeWith('', 'never');
  expect(prefix.slice(-2)).toEqual(['--property=OOMPolicy=continue', '--']);
});

test.each(['Unknown assignment: OOMPolicy=continue', 'Cannot set property OOMPolicy, or unknown property.'])(
  'a systemd that says "%s" still gets the limits',
  async (complaint) => {
    const { prefix } = await scopeWith(complaint, 'OOMPolicy');
    expect(prefix.slice(-3)).toEqual([`--property=MemoryMax=${2 ** 30}`, '--property=MemorySwapMax=0', '--']);
  },
);

test("any other failure is reported in systemd's words", async () => {
  await expect(scopeWith('Failed to connect to bus', 'scope')).rejects.toThrow('Failed to connect to bus');
});
