// What a run does for any agent, with a shell script in the agent's place.
import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { succeeds } from '../support/expectations.js';
import { makeHome } from '../support/home.js';

const HOOKS = `hook() { printf %s "$2" | perl ~/.sluice-hook $1; }; prompt() { hook prompt "{\\"prompt\\": \\"$1\\"}"; }\n`;
const CLAUDE = ['--agent', 'claude'];

function setUp(files = {}) {
  const home = makeHome(files, { file: 'one\n' });
  const standIn = (name, script) =>
    writeFileSync(join(home.project.root, 'bin', name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return { ...home, standIn, sh: (script, env) => succeeds(home.project.sh(script, { env })) };
}

describe('a checkpoint at each prompt', () => {
  const THREE = `${HOOKS}for name in a b c; do prompt "make $name"; touch $name; done`;

  test('is a step for undo, diff and fork, and --run takes back all of them', async () => {
    const { run, sh } = setUp();
    await succeeds(run('touch earlier'));
    await succeeds(run(THREE, CLAUDE));
    expect(await sh('sluice diff s --from prompt-2')).toBe('A f /b\nA f /c\n');
    expect(await sh('sluice fork s other --at prompt-2 >&2; sluice diff other')).toBe('A f /a\nA f /earlier\n');
    expect(await sh('sluice undo s; sluice diff s')).toBe(
      'Took back in s: prompt-3: make c\nA f /a\nA f /b\nA f /earlier\n',
    );
    expect(await sh('sluice undo s --run >&2; sluice diff s')).toBe('A f /earlier\n');
    expect(await sh('sluice undo s >&2; sluice diff s')).toBe('No changes\n');
  });

  test("leaves no step for a run that did nothing but prompts, and one for a run's own work", async () => {
    const { run, sh } = setUp();
    await succeeds(run(`${HOOKS}touch before; prompt first; touch a`, CLAUDE));
    await succeeds(run(`${HOOKS}prompt second; touch b`, CLAUDE));
    const steps = await sh('for step in 1 2 3; do sluice undo s >&2; echo $(sluice diff s); done');
    expect(steps).toBe('A f /a A f /before\nA f /before\nNo changes\n');
  });

  test("can be taken back during the run, whose next prompt brings the person's newer work and word of the undo", async () => {
    const { project, start, sh } = setUp();
    await sh('git init -q; git add .; git commit -qm first');
    const running = start(
      `${HOOKS}prompt first; echo two > file; echo ready; read; cat file; ls; prompt second; echo; ls`,
      CLAUDE,
    );
    await running.printed('ready');
    await sh('sluice undo s');
    project.write('dropped', '');
    running.child.stdin.end('\n');
    expect(await succeeds(running.finished)).toMatch(
      /^ready\none\nfile\n\{.*taken back file changes.*\}\ndropped\nfile\n$/,
    );
    expect(await sh('sluice undo s >&2; sluice fs s ls')).toContain('dropped');
  });

  test("says at the run's end why the latest prompt lacked the project's newer state", async () => {
    const { project, start, sh } = setUp();
    await sh('git init -q; git add .; git commit -qm first');
    const running = start(`${HOOKS}echo agent > file; echo ready; read; prompt next; cat file`, CLAUDE);
    await running.printed('ready');
    project.write('file', 'person\n');
    running.child.stdin.end('\n');
    expect(await running.finished).toMatchObject({
      stdout: 'ready\nagent\n',
      stderr: expect.stringContaining('both sides changed'),
    });
  });

  test('is all that a forged, huge or malformed event can cause, and its words stay text', async () => {
    const { run, sh, project } = setUp();
    const script = `${HOOKS}echo two > file
      for kind in restore undo apply approve ''; do hook "$kind" '{"snapshot": 1, "prompt": "x", "tool_name": "x"}'; done
      for body in '' '[]' '{"prompt": 1}' '{"prompt": "cut' "$(printf '[%.0s' {1..50000})"; do hook prompt "$body"; done
      { printf '{"prompt": "'; head -c 20000000 /dev/zero | tr '\\0' a; printf '"}'; } | perl ~/.sluice-hook prompt
      hook tool-end '{"tool_name": "run"}'
      prompt '\\u001b]0;title\\u0007\\u0000\\ud800 words'
      hook tool '{"tool_name": "\\u001b[2J", "tool_input": {"command": "\\u001b[2J\\nforged line"}}'`;
    await succeeds(run(script, CLAUDE));
    expect([await sh('sluice diff s'), project.read('file')]).toEqual(['M f /file\n', 'one\n']);
    expect(JSON.parse(await sh('sluice snapshots s --json')).map(({ kind }) => kind)).toEqual(['run', 'prompt']);
    const shown = await sh(
      'sluice timeline s; sluice log s; sluice log s --summary; sluice snapshots s; sluice ls; sluice undo s 2>&1',
    );
    expect(shown).toContain('words');
    expect([...shown].filter((character) => character < ' ' && character !== '\n')).toEqual([]);
    expect(shown).not.toMatch(/^forged/m);
  });
});

describe("an agent's state", () => {
  const SAY = 'mkdir -p ~/.claude/projects; echo "$*" >> ~/.claude/projects/talk.jsonl; cat ~/.claude/projects/*';

  test('is resumed by --continue alone, in this workspace and no other', async () => {
    const { standIn, sh, list } = setUp({ '.claude/projects/host.jsonl': 'host\n' });
    const before = list();
    standIn('claude', SAY);
    await sh(
      'sluice run --session other -- claude other; sluice run --session s -- claude -p first; sluice run --session s -- true',
    );
    expect(await sh('sluice run --continue')).toBe('-p first\n--continue\n');
    expect(list()).toEqual(before);
  });

  test('is resumed by the id that its hooks gave, and not when --agent names another', async () => {
    const { standIn, sh } = setUp();
    standIn('claude', `echo "$*"; echo '{"prompt": "x", "session_id": "0a-1b"}' | perl ~/.sluice-hook prompt`);
    const script =
      'sluice run claude -p; sluice run --continue; echo "echo shell" | sluice run --continue --agent codex';
    expect(await sh(script)).toBe('-p\n--resume 0a-1b\nshell\n');
  });

  test("comes with the scripts, instructions and linked skills that the person's settings name, but no other file", async () => {
    const hook = { type: 'command', command: 'sh "$HOME/.claude/guard.sh" ~/token.txt' };
    const { sh, run } = setUp({
      '.claude/settings.json': JSON.stringify({
        hooks: { PreToolUse: [{ hooks: [hook] }] },
        permissions: { deny: ['~/private.sh'] },
      }),
      '.claude/CLAUDE.md': 'See @rules.md',
      ...Object.fromEntries(
        [
          '.claude/guard.sh',
          '.claude/rules.md',
          '.claude/skills/.keep',
          'dots/skill/SKILL.md',
          'token.txt',
          'private.sh',
        ].map((name) => [name, 'marked']),
      ),
    });
    await sh('ln -s ~/dots/skill ~/.claude/skills/linked');
    const found = await succeeds(run('cd; grep -Rl marked . | sort', CLAUDE));
    expect(found).toBe(
      [
        '.claude/guard.sh',
        '.claude/rules.md',
        '.claude/skills/.keep',
        '.claude/skills/linked/SKILL.md',
        'dots/skill/SKILL.md',
      ]
        .map((name) => `./${name}\n`)
        .join(''),
    );
  });

  test('does not bring back a login that the person has ended', async () => {
    const { run, write, read } = setUp({
      '.claude.json': '{"hasCompletedOnboarding": true, "primaryApiKey": "dummy", "oauthAccount": {"email": "a"}}',
    });
    await succeeds(run('true', CLAUDE));
    write('.claude.json', '{"hasCompletedOnboarding": true}');
    await succeeds(run('sleep 0.2; ! grep oauthAccount ~/.claude.json', CLAUDE));
    expect(read('.claude.json')).toBe('{"hasCompletedOnboarding": true}');
  });

  test('is outside diff and undo, and a fork takes a copy with the installed tools', async () => {
    const { standIn, sh } = setUp({ '.local/bin/host-tool': '' });
    standIn('claude', `${SAY}; touch ~/.local/bin/$1`);
    const script = `PATH=~/.local/bin:$PATH; run() { sluice run --session "$@"; }
      { run s claude a; sluice undo s; sluice fork s copy; run s claude b; } >&2
      sluice diff s; run copy claude c; run copy ls ~/.local/bin`;
    expect(await sh(script)).toBe('No changes\na\nc\na\nc\nhost-tool\n');
  });

  test('lasts in an encrypted workspace, and is nowhere in the clear', async () => {
    const { standIn, sh, project } = setUp();
    standIn('claude', SAY);
    const env = { SLUICE_KEY: '00'.repeat(32) };
    await sh('sluice run --session s -- claude confidential', env);
    expect(await sh('sluice run --session s -- claude more', env)).toBe('confidential\nmore\n');
    expect(await sh(`grep -rl confidential ${project.root} || true`)).toBe('');
  });

  test("keeps the agent's own settings beside the person's newer ones, with only this project's trust", async () => {
    const { write, run, project } = setUp();
    const config = (model) =>
      `model = "${model}"\n[projects."${project.dir}"]\ntrust_level = "trusted"\n[projects."/elsewhere"]\ntrust_level = "trusted"\n`;
    write('.codex/config.toml', config('old'));
    await succeeds(
      run(`printf '[mcp_servers.added]\\ncommand = "tool"\\n' >> ~/.codex/config.toml`, ['--agent', 'codex']),
    );
    write('.codex/config.toml', config('new'));
    const merged = await succeeds(run('cat ~/.codex/config.toml', ['--agent', 'codex']));
    for (const kept of ['model = "new"', 'mcp_servers.added', project.dir]) expect(merged).toContain(kept);
    expect([merged.includes('elsewhere'), merged.match(/sluice-hook.* prompt/g).length]).toEqual([false, 1]);
  });

  test("follows a profile of the person's own, whose mistakes are named with their place", async () => {
    const profile =
      '\uFEFF// Mine\r\n{"state": ["~/.mine"], "logins": ["~/.mine/login.json"], "resume": ["again"], "variables": ["MINE_TOKEN"],}';
    const { standIn, sh, write, project } = setUp({
      '.config/sluice/agents/Mine.json': profile,
      '.mine/login.json': 'login\n',
      '.mine/other': '',
    });
    standIn('mine', 'echo $1 $MINE_TOKEN >> ~/.mine/talk; cat ~/.mine/*');
    expect(await sh('sluice run mine first >&2; sluice run --continue', { MINE_TOKEN: 'token' })).toBe(
      'login\nfirst token\nagain token\n',
    );
    write('.config/sluice/agents/Mine.json', '{\n"login": []}');
    expect((await project.sluice(['run', 'mine'])).stderr).toMatch(/Mine.json:2:1.*unknown key/);
  });
});

test('two runs renew one single-use token, one is killed, and the login on the host still works', async () => {
  let issued = 0;
  const server = createServer(({ url }, response) => {
    if (url !== `/token-${issued}`) return response.writeHead(401).end();
    response.end(JSON.stringify({ tokens: { refresh_token: `token-${++issued}` } }));
  });
  onTestFinished(() => void server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const host = `127.0.0.1:${server.address().port}`;
  const { standIn, project, read, sh } = setUp({ '.codex/auth.json': '{"tokens": {"refresh_token": "token-0"}}' });
  // Like Claude Code, it blanks its login when a renewal is refused.
  standIn(
    'codex',
    `echo ready; while read -r label token; do
      login=$(curl -fs ${host}/\${token:-$(grep -o 'token-[0-9]*' ~/.codex/auth.json)}) && outcome=renewed ||
        { login='{"tokens": {"refresh_token": ""}}'; outcome=refused; }
      echo "$login" > ~/.codex/auth.json
      echo "$label $outcome"
    done`,
  );
  const [first, second] = ['a', 'b'].map((name) =>
    project.start(['run', '--session', name, '--allow-host', host, 'codex']),
  );
  await Promise.all([first.printed('ready'), second.printed('ready')]);
  const logins = () =>
    readdirSync(join(project.home, 'homes'), { recursive: true })
      .filter((path) => path.endsWith('auth.json'))
      .map((path) => readFileSync(join(project.home, 'homes', path), 'utf8'));
  const allHave = (token) =>
    vi.waitFor(
      () =>
        expect([read('.codex/auth.json'), ...logins()].map((login) => login.includes(token))).toEqual([
          true,
          true,
          true,
        ]),
      20_000,
    );

  first.child.stdin.write('one\n');
  await allHave('token-1');
  second.child.stdin.write('late token-0\n');
  await second.printed('late refused');
  await allHave('token-1');
  second.child.stdin.write('two\n');
  await vi.waitFor(() => expect(read('.codex/auth.json')).toContain('token-2'), 20_000);
  second.child.kill('SIGKILL');
  await allHave('token-2');
  first.child.stdin.end('three\n');
  expect(await succeeds(first.finished)).toBe('ready\none renewed\nthree renewed\n');
  // The killed run's copy is spent by now, and must not come back.
  await sh('sluice run --session b -- true');
  expect(await sh('echo host | codex')).toBe('ready\nhost renewed\n');
});
