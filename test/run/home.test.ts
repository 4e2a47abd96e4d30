import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { runtimeDirectory } from '../../src/platform/runtime-directory.js';
import { makeProject } from '../support/sluice.js';

function makeHome(files = {}) {
  const project = makeProject();
  const path = (name) => join(project.env.HOME, name);
  const write = (name, content) => {
    mkdirSync(dirname(path(name)), { recursive: true });
    writeFileSync(path(name), content);
  };
  for (const [name, content] of Object.entries(files)) write(name, content);
  const read = (name) => readFileSync(path(name), 'utf8');
  return { project, path, write, read, list: () => readdirSync(path('.'), { recursive: true }).sort() };
}

/** Puts on the PATH a bubblewrap that, like those before 0.11, knows no overlays. */
async function useOldBubblewrap(project) {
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

describe.each([
  ['as installed', async () => {}],
  ['without overlays', useOldBubblewrap],
])('with bubblewrap %s', { timeout: 60_000 }, (_, prepare) => {
  test('caches and settings can be changed, and only logins come back', async () => {
    const home = makeHome({
      '.bashrc': 'mine\n',
      '.cache/tool/data': 'cached\n',
      '.claude/settings.json': '{}',
      '.claude/.credentials.json': 'old',
      '.local/bin/tool': 'mine',
    });
    await prepare(home.project);
    const before = home.list();
    const result = await home.project.run(
      's',
      `cd; echo more >> .cache/tool/data; cat .cache/tool/data .bashrc
      echo planted | tee .claude/settings.json .local/bin/tool .npm/new > /dev/null
      printf new > .claude/draft; chmod 755 .claude/draft; mv .claude/draft .claude/.credentials.json
      for path in .bashrc new; do touch $path 2>&1 | grep -o Read-only; done
      ls -A .local/state/sluice`,
      { env: { SLUICE_HOME: home.path('.local/state/sluice') } },
    );
    expect(result).toMatchObject({ status: 0, stdout: 'cached\nmore\nmine\nRead-only\nRead-only\n' });
    expect(home.list().filter((name) => !name.startsWith('.local/state'))).toEqual(before);
    expect(['.cache/tool/data', '.claude/settings.json', '.local/bin/tool'].map(home.read)).toEqual([
      'cached\n',
      '{}',
      'mine',
    ]);
    expect(home.read('.claude/.credentials.json')).toBe('new');
    expect(statSync(home.path('.claude/.credentials.json')).mode & 0o777).toBe(0o600);
  });

  test('credentials are hidden, but for those that are allowed by name', async () => {
    const secrets = [
      '.ssh/id',
      '.aws/keys',
      '.netrc',
      '.config/gh/hosts.yml',
      '.cargo/credentials.toml',
      'dots/gpg/key',
    ];
    const home = makeHome({
      ...Object.fromEntries(secrets.map((name) => [name, 'dummy secret'])),
      '.ssh/known_hosts': 'dummy hosts',
      '.kube/config': 'dummy cluster',
      '.config/tool/settings': 'dummy settings',
    });
    symlinkSync('dots/gpg', home.path('.gnupg'));
    await prepare(home.project);
    const allow = ['.ssh/known_hosts', '.kube'].flatMap((name) => ['--allow', home.path(name)]);
    const result = await home.project.sluice(['run', ...allow, '--', 'sh', '-c', 'grep -Rhs dummy ~ | sort']);
    expect(result.stdout, result.stderr).toBe('dummy cluster\ndummy hosts\ndummy settings\n');
  });
});

describe('the home directory', { timeout: 60_000 }, () => {
  test('gains nothing but a first login', async () => {
    const home = makeHome();
    await home.project.run('s', 'cd; touch .cache/a .claude/hook .codex/config.toml; printf token > .codex/auth.json');
    expect(home.list()).toEqual(['.codex', '.codex/auth.json']);
    expect(home.read('.codex/auth.json')).toBe('token');
  });

  test('takes only login keys from .claude.json', async () => {
    const home = makeHome({ '.claude.json': '{"userID": "old", "mcpServers": {"mine": {}}}' });
    await home.project.run('s', `echo '{"userID": "new", "mcpServers": {"planted": {}}, "x": 1}' > ~/.claude.json`);
    expect(JSON.parse(home.read('.claude.json'))).toEqual({ userID: 'new', mcpServers: { mine: {} } });
  });

  test('takes no link, pipe, or oversized file for a login', async () => {
    const home = makeHome({ 'private/secrets.json': 'private' });
    const before = home.list();
    const result = await home.project.run(
      's',
      `cd; ln -s ~/private/secrets.json .codex/auth.json; mkfifo .codex/history.jsonl
      mkdir .local/share; ln -s ~/private .local/share/amp; truncate -s 17M .claude/history.jsonl`,
    );
    expect(result.status).toBe(0);
    expect(result.stderr).toContain('over 16 MiB');
    expect(home.list()).toEqual(before);
  });

  test('keeps a login that changed outside during the run', async () => {
    const home = makeHome({ '.codex/auth.json': 'old' });
    const script = 'echo inside > ~/.codex/auth.json; echo ready; cat';
    const run = home.project.start(['run', '--', 'sh', '-c', script]);
    await run.printed('ready');
    home.write('.codex/auth.json', 'outside');
    run.child.stdin.end();
    expect((await run.finished).stderr).toContain('changed outside');
    expect(home.read('.codex/auth.json')).toBe('outside');
  });

  test('may have a link for a cache', async () => {
    const home = makeHome({ 'disk/cache/data': 'cached\n' });
    symlinkSync('disk/cache', home.path('.cache'));
    const result = await home.project.run('s', 'echo more >> ~/.cache/data; cat ~/.cache/data');
    expect(result.stdout).toBe('cached\nmore\n');
    expect(home.read('disk/cache/data')).toBe('cached\n');
  });

  test('keeps its credentials when all of it is allowed, or is the project', async () => {
    const home = makeHome({ '.ssh/id': 'dummy secret', notes: 'dummy notes' });
    const search = ['--', 'sh', '-c', 'grep -Rhs dummy ~'];
    expect((await home.project.sluice(['run', '--allow', home.path('.'), ...search])).stdout).toBe('dummy notes\n');
    expect((await home.project.sluice(['run', ...search], { cwd: home.path('.') })).stdout).toBe('dummy notes\n');
  });

  test.each(['.cache/project', '.'])('may hold the project at %s', async (place) => {
    const home = makeHome({ [join(place, 'file')]: 'old\n' });
    const options = { cwd: home.path(place), env: { SLUICE_HOME: home.path('.local/state/sluice') } };
    const result = await home.project.run('s', 'echo new > file; ls -A $SLUICE_HOME 2>/dev/null || true', options);
    expect(result).toMatchObject({ status: 0, stdout: '' });
    expect(home.read(join(place, 'file'))).toBe('old\n');
    expect((await home.project.sluice(['diff', 's'], options)).stdout).toBe('M f /file\n');
  });
});
