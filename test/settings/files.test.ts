import { execFileSync } from 'node:child_process';
import { mkdirSync, rmSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { readDefaults } from '../../src/run/settings/defaults.js';
import { succeeds } from '../support/expectations.js';
import { projectWith } from '../support/settings.js';

test('with neither file there are no defaults, and no parser is loaded', async () => {
  const project = projectWith();
  expect(await readDefaults(project.dir)).toEqual({ options: {}, policy: undefined, untrusted: [], sources: [] });
  const hook = `export const resolve = (name, context, next) => /^(zod|jsonc)/.test(name) ? process.exit(3) : next(name, context)`;
  const module = new URL('../../dist/run/settings/with-settings.js', import.meta.url);
  project.write(
    'main.mjs',
    `(await import('node:module')).register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hook)}`)});
    await import('${module}');
    await (await import('${new URL('defaults.js', module)}')).readDefaults(process.cwd());`,
  );
  await succeeds(project.sh('node main.mjs'));
  project.write('sluice.json', '{}');
  expect((await project.sh('node main.mjs')).status).toBe(3);
});

test('a file may have comments, a BOM, CRLF and words in any case, and its paths start at the file or at ~', async () => {
  const { user } = projectWith({
    own: `\ufeff{ // mine\r\n "$schema": "x", "net": " None", "mode": "FUSE", "memory": "2GiB", "read": ["~/data", "../x", "~"],\r\n}`,
  });
  expect((await readDefaults(undefined)).options).toEqual({
    net: 'none',
    mode: 'fuse',
    memory: 2 ** 31,
    read: [`${user}/data`, `${user}/.config/x`, user],
  });
});

test('the config is under $XDG_CONFIG_HOME, unless that is relative', async () => {
  const { root } = projectWith({ own: { pids: 1 } });
  mkdirSync(join(root, 'sluice'));
  writeFileSync(join(root, 'sluice/config.json'), '{"pids": 2}');
  vi.stubEnv('XDG_CONFIG_HOME', root);
  expect((await readDefaults(undefined)).options).toEqual({ pids: 2 });
  vi.stubEnv('XDG_CONFIG_HOME', '.');
  expect((await readDefaults(undefined)).options).toEqual({ pids: 1 });
});

test("a variable set to true gets the person's value, if there is one", async () => {
  projectWith({ own: { env: { MINE: true, UNSET_ANYWHERE: true, FIXED: '' } } });
  vi.stubEnv('MINE', 'dummy');
  expect((await readDefaults(undefined)).options.env).toEqual({ MINE: 'dummy', FIXED: '' });
});

test('an empty list of hosts leaves none open', async () => {
  const { dir } = projectWith({ theirs: { allowHosts: [] } });
  expect((await readDefaults(dir)).options.net).toBe('none');
});

test.each([
  ['{\n  "network": "none"\n}', 'sluice.json:2:3: network: unknown key; the keys here are'],
  ['{"__proto__": {"net": "host"}}', 'unknown key'],
  ['{"net": "off"}', 'sluice.json:1:2: net: expected one of proxy, host, none, not "off"'],
  ['{"net": "none", "net": "host"}', '"net" is given twice'],
  ['{"net": "host", "allowHosts": ["a.example"]}', "allowHosts[0]: a list of hosts can't hold"],
  ['{"allowHosts": ["https://a.example/x"]}', 'sluice.json:1:17: allowHosts[0]: Cannot allow the host'],
  ['{"allow": "/data"}', 'allow: expected a list, not "/data"'],
  ['{"allow": [""]}', 'allow[0]: expected a path'],
  ['{"read": ["~bob/x"]}', 'read[0]: can start with ~ only as ~/'],
  ['{"publish": [70000]}', 'publish[0]: expected a port'],
  ['{"publish": ["a:1"]}', 'publish[0]: expected a port'],
  ['{"env": {"SLUICE_KEY": true}}', "sluice.json:1:10: env.SLUICE_KEY: a workspace's key never enters"],
  ['{"env": {"A=B": "c"}}', "can't be a variable's name"],
  ['{"env": {"A": 1}}', 'env.A: expected a string, or true'],
  ['{"memory": "1,5GB"}', 'sluice.json:1:2: memory: the size: "1,5GB" is ambiguous'],
  ['{"timeoutMs": 60.000}', '60.000 is ambiguous'],
  ['{"pids": 0}', 'pids: expected a whole number above 0'],
  ['{"policy": {"rules": [{"glob": "a", "ops": ["exec"]}]}}', 'sluice.json:1:45: rules[0].ops[0]: expected one of'],
  ['{"policy": {"rule": []}}', 'sluice.json:1:13: rule: unknown key'],
  ['{"policy": []}', 'policy: expected a policy, or the path of its file'],
  ['{"policy": "gone.json"}', 'sluice.json:1:2: policy: Cannot read the policy'],
  ['[]', 'expected an object, not a list'],
  ['', 'holds no settings'],
])('%s is an error with its place', async (theirs, message) => {
  await expect(readDefaults(projectWith({ theirs }).dir)).rejects.toThrow(message);
});

test('a pipe, a huge file or a link to nothing is refused at once', async () => {
  const { dir, write } = projectWith({ theirs: { policy: 'pipe' } });
  const file = join(dir, 'sluice.json');
  execFileSync('mkfifo', [join(dir, 'pipe')]);
  await expect(readDefaults(dir)).rejects.toThrow('not a regular file');
  write('sluice.json', '{}');
  truncateSync(file, 2 ** 33);
  await expect(readDefaults(dir)).rejects.toThrow('larger than 1 MiB');
  rmSync(file);
  symlinkSync('pipe', file);
  await expect(readDefaults(dir)).rejects.toThrow('not a regular file');
  rmSync(join(dir, 'pipe'));
  await expect(readDefaults(dir)).rejects.toThrow('Cannot read the settings file');
});
