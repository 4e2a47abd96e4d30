import { readdirSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { succeeds } from '../support/expectations.js';
import { makeHome, useOldBubblewrap } from '../support/home.js';

describe.each([
  ['as installed', async () => {}],
  ['without overlays', useOldBubblewrap],
])('with bubblewrap %s', { timeout: 60_000 }, (_, prepare) => {
  test('caches are warm, and what a command changes lasts with its workspace and never reaches the host', async () => {
    const home = makeHome({ '.bashrc': 'mine\n', '.cache/pip/data': 'cached\n', '.cache/pip/old': 'old\n' });
    await prepare(home.project);
    const before = home.list();
    await succeeds(
      home.run('cd; echo more >> .cache/pip/data; rm .cache/pip/old; echo planted | tee .bashrc .npm/new'),
    );
    expect(await succeeds(home.run('cd; cat .cache/pip/* .bashrc .npm/new'))).toBe('cached\nmore\nplanted\nplanted\n');
    expect(await succeeds(home.project.run('other', 'cd; cat .cache/pip/*; test ! -e .bashrc'))).toBe('cached\nold\n');
    expect(home.list()).toEqual(before);
    expect(['.cache/pip/data', '.bashrc'].map(home.read)).toEqual(['cached\n', 'mine\n']);
  });

  test('a cache is found where a link or a variable has moved it', async () => {
    const home = makeHome({
      'disk/cache/pip/data': 'linked\n',
      'disk/notes': '',
      '../elsewhere/registry/a': 'moved\n',
    });
    symlinkSync('disk/cache', home.path('.cache'));
    await prepare(home.project);
    const script = `echo more | tee -a ~/.cache/pip/data $CARGO_HOME/registry/a > $CARGO_HOME/.package-cache
      cat ~/.cache/pip/data $CARGO_HOME/registry/a; ls ~/disk`;
    const env = { CARGO_HOME: home.path('../elsewhere') };
    expect(await succeeds(home.run(script, [], env))).toBe('linked\nmore\nmoved\nmore\ncache\n');
    expect(['disk/cache/pip/data', '../elsewhere/registry/a'].map(home.read)).toEqual(['linked\n', 'moved\n']);
  });

  test('a run that joins sees what the first has installed', async () => {
    const home = makeHome({ '.cache/pip/data': '' });
    await prepare(home.project);
    const first = home.start('echo cached > ~/.cache/pip/new; echo kept > ~/tool; echo ready; cat');
    await first.printed('ready');
    await vi.waitFor(
      async () => expect(await succeeds(home.run('cat ~/.cache/pip/new ~/tool'))).toBe('cached\nkept\n'),
      10_000,
    );
    first.child.stdin.end();
    await succeeds(first.finished);
  });
});

describe('the home directory', { timeout: 60_000 }, () => {
  test("shows the programs on the PATH with what they link to, and nothing of another project's but its bin", async () => {
    const home = makeHome({
      '.local/share/tool/versions/1': '#!/bin/sh\necho tool\n',
      '.local/share/tool/token': '',
      '.local/bin/own': '#!/bin/sh\necho own\n',
      'work/other/bin/script': '#!/bin/sh\necho script\n',
      'work/other/.env': '',
    });
    symlinkSync('../share/tool/versions/1', home.path('.local/bin/tool'));
    const PATH = `${home.path('.local/bin')}:${home.path('work/other/bin')}:/usr/bin:/bin`;
    const script = 'tool; own; bash -lc script; ls -A ~/.local/share/tool ~/work/other | grep -v :';
    expect(await succeeds(home.run(script, [], { PATH }))).toBe('tool\nown\nscript\nversions\n\nbin\n');
  });

  test('keeps what a command installed where the host later gets a directory of its own', async () => {
    const home = makeHome();
    await succeeds(home.run('mkdir -p ~/.local/share/uv/python; touch ~/.local/share/uv/python/inside'));
    home.write('.local/share/uv/python/outside', '');
    expect(await succeeds(home.run('ls ~/.local/share/uv/python'))).toBe('inside\noutside\n');
  });

  test('follows no link that an earlier command left where a cache or a setting goes', async () => {
    const home = makeHome({ 'private/notes': 'private' });
    await succeeds(home.run('cd; rmdir .cargo; ln -s ~/private .cargo; ln -s ~/private/notes .npmrc'));
    for (const name of ['.cargo/registry/a', '.cargo/config.toml', '.npmrc']) home.write(name, 'host\n');
    const before = home.list();
    expect(await succeeds(home.run('cd; cat .cargo/registry/a .cargo/config.toml .npmrc'))).toBe('host\nhost\nhost\n');
    expect([home.list(), home.read('private/notes')]).toEqual([before, 'private']);
  });

  test("keeps a command's change to a setting until the host's changes", async () => {
    const home = makeHome({ '.npmrc': 'fund=false\n' });
    await succeeds(home.run('echo audit=false >> ~/.npmrc'));
    expect(await succeeds(home.run('cat ~/.npmrc'))).toBe('fund=false\naudit=false\n');
    home.write('.npmrc', 'fund=true\n');
    expect(await succeeds(home.run('cat ~/.npmrc'))).toBe('fund=true\n');
    rmSync(home.path('.npmrc'));
    await succeeds(home.run('test ! -e ~/.npmrc'));
  });

  test('shows a linked file of settings whole once --read names it, and a toolchain behind two links', async () => {
    const home = makeHome({
      'dots/npmrc': '_authToken=dummy\n',
      '../v1/bin/tool': '#!/bin/sh\necho tool\n',
      '.pyenv/versions/.keep': '',
    });
    await succeeds(
      home.project.sh('cd; ln -s dots/npmrc .npmrc; ln -s v1 ../current; ln -s ~/../current .pyenv/versions/x'),
    );
    const env = { PATH: `${home.path('.pyenv/versions/x/bin')}:/usr/bin:/bin` };
    expect(await succeeds(home.run('cat ~/.npmrc; tool', [], env))).toBe('tool\n');
    expect(await succeeds(home.run('cat ~/.npmrc', ['--read', home.path('.npmrc')]))).toBe('_authToken=dummy\n');
  });

  test('goes with its workspace, and an encrypted one leaves none on the disk', async () => {
    const home = makeHome();
    const homes = () => readdirSync(join(home.project.home, 'homes'));
    await succeeds(home.run('mkdir -p ~/a/b; chmod 500 ~/a'));
    await succeeds(home.project.run('by-hand', 'touch ~/a'));
    await succeeds(home.project.run('locked', 'touch ~/a', { env: { SLUICE_KEY: '00'.repeat(32) } }));
    expect(homes()).toHaveLength(2);
    rmSync(join(home.project.home, 'workspaces/by-hand.db'));
    await succeeds(home.project.sh('sluice rm s; sluice gc'));
    expect(homes()).toEqual([]);
  });

  test('is read-only with --no-default-allows', async () => {
    const home = makeHome({ '.cache/pip/data': '' });
    const script = 'for path in ~/new ~/.cache/pip/data; do touch $path 2>&1 | grep -o Read-only; done';
    expect(await succeeds(home.run(script, ['--no-default-allows']))).toBe('Read-only\nRead-only\n');
  });

  test('keeps its credentials when all of it is shown or allowed, or is the project', async () => {
    const home = makeHome({ '.ssh/id': 'dummy secret', '.bash_history': 'dummy history', notes: 'dummy notes' });
    const search = ['--', 'sh', '-c', 'grep -Rhs dummy ~'];
    for (const flag of ['--allow', '--read'])
      expect((await home.project.sluice(['run', flag, home.path('.'), ...search])).stdout).toBe('dummy notes\n');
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

describe("an agent's login", { timeout: 60_000 }, () => {
  const CODEX = ['--agent', 'codex'];
  const login = (token) => JSON.stringify({ tokens: { refresh_token: token } });

  test('is shown only to that agent, also after a run of it was killed', async () => {
    const home = makeHome({
      '.codex/auth.json': login('dummy-codex'),
      '.claude/.credentials.json': login('dummy-claude'),
    });
    const killed = home.start('grep -Rho "dummy-[a-z]*" ~; echo ready; cat', CODEX);
    await killed.printed('ready');
    killed.child.kill('SIGKILL');
    expect((await killed.finished).stdout).toBe('dummy-codex\nready\n');
    expect(await succeeds(home.run('grep -Rho "dummy-[a-z]*" ~ || true'))).toBe('');
    expect(await succeeds(home.run('grep -Rho "dummy-[a-z]*" ~', ['--agent', 'claude']))).toBe('dummy-claude\n');
  });

  test('is all that the host gains', async () => {
    const home = makeHome();
    await succeeds(
      home.run(
        `cd; touch .cache/a .claude/hook .codex/config.toml; echo '${login('first')}' > .codex/auth.json`,
        CODEX,
      ),
    );
    expect(home.list()).toEqual(['.codex', '.codex/auth.json']);
    expect(home.read('.codex/auth.json')).toContain('first');
    expect(statSync(home.path('.codex/auth.json')).mode & 0o777).toBe(0o600);
  });

  test('is only some keys of .claude.json', async () => {
    const home = makeHome({
      '.claude.json': '{"oauthAccount": "old", "mcpServers": {"mine": {}}, "projects": {"/other": {}}}',
    });
    const script = `grep -c other ~/.claude.json || true
      echo '{"oauthAccount": "new", "mcpServers": {"planted": {}}, "x": 1}' > ~/.claude.json`;
    expect(await succeeds(home.run(script, ['--agent', 'claude']))).toBe('0\n');
    expect(JSON.parse(home.read('.claude.json'))).toEqual({
      oauthAccount: 'new',
      mcpServers: { mine: {} },
      projects: { '/other': {} },
    });
  });

  test.each([
    ['a link', 'ln -sf ~/private/secret auth.json'],
    ['a linked directory', 'cd; mv .codex moved; ln -s ~/private .codex'],
    ['a pipe', 'rm auth.json; mkfifo auth.json'],
    ['a huge file', 'truncate -s 65M auth.json'],
    ['nothing', 'rm auth.json'],
    ['an empty file', ': > auth.json'],
    ['an empty object', 'echo {} > auth.json'],
    ['half a file', `echo '{"tokens": {"refr' > auth.json`],
    ['a blanked token', `echo '{"tokens": {"refresh_token": "", "scope": "all"}}' > auth.json`],
    ['an address to load settings from', `echo '{"https://example.test": {"type": "wellknown"}}' > auth.json`],
  ])('is never replaced by %s', async (_, script) => {
    const home = makeHome({
      '.codex/auth.json': login('good'),
      'private/secret': login('a'),
      'private/auth.json': login('b'),
    });
    await succeeds(home.run(`cd ~/.codex; ${script}; sleep 0.2`, CODEX));
    expect(['.codex/auth.json', 'private/auth.json'].map(home.read)).toEqual([login('good'), login('b')]);
    expect(await succeeds(home.run('cat ~/.codex/auth.json', CODEX))).toBe(login('good'));
  });

  test('goes both ways while the command runs', async () => {
    const home = makeHome({ '.codex/auth.json': login('old') });
    const script = `cd ~/.codex; echo '${login('inside')}' > draft; mv draft auth.json
      until grep -q outside auth.json; do sleep 0.05; done`;
    const running = home.start(script, CODEX);
    await vi.waitFor(() => expect(home.read('.codex/auth.json')).toContain('inside'), 20_000);
    home.write('.codex/auth.json', login('outside'));
    await succeeds(running.finished);
    expect(home.read('.codex/auth.json')).toBe(login('outside'));
  });

  test('holds a stand-in for an API key, and the host keeps the real one', async () => {
    const home = makeHome({ '.codex/auth.json': '{"OPENAI_API_KEY": "dummy-key", "last_refresh": "old"}' });
    const shown = await succeeds(home.run('sed -i s/old/new/ ~/.codex/auth.json; cat ~/.codex/auth.json', CODEX));
    expect(JSON.parse(shown).OPENAI_API_KEY).toMatch(/^sk-sluice-/);
    expect(JSON.parse(home.read('.codex/auth.json'))).toEqual({ OPENAI_API_KEY: 'dummy-key', last_refresh: 'new' });
  });
});
