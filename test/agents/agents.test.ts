// The real coding agents on a scripted model, with a dummy home and key, in a network that has only loopback.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { condaProgram } from '../../scripts/conda.js';
import { makeHome } from '../support/home.js';
import { AS_NOBODY, inNamespaces } from '../support/namespaces.js';

const MODEL = 'http://127.0.0.1:8900';
const SEARCH = `{ env; cat /proc/*/environ; grep -Rs . ~; } | grep -ac 'real-dumm[y]' > found; true`;
const KEY = 'real-dummy-key';

/** `ask` starts a conversation and `again` continues it. Each takes the prompt as its last word. */
const AGENTS = {
  claude: {
    env: { ANTHROPIC_BASE_URL: MODEL, ANTHROPIC_API_KEY: KEY, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1' },
    ask: 'claude --allowedTools Write Bash -p',
    again: 'claude --allowedTools Write Bash --continue -p',
    home: { '.claude/settings.json': '{}' },
    inOwnSandbox: { '.claude/settings.json': '{"sandbox": {"enabled": true, "failIfUnavailable": true}}' },
  },
  codex: {
    env: { OPENAI_BASE_URL: `${MODEL}/v1` },
    ask: 'codex exec',
    again: 'codex exec resume --last',
    home: {
      '.codex/auth.json': `{"OPENAI_API_KEY": "${KEY}"}`,
      '.codex/config.toml': 'sandbox_mode = "danger-full-access"\n',
    },
    inOwnSandbox: { '.codex/config.toml': 'sandbox_mode = "workspace-write"\n' },
  },
  gemini: {
    env: { GOOGLE_GEMINI_BASE_URL: MODEL, GEMINI_API_KEY: KEY },
    ask: 'gemini --yolo -p',
    again: 'gemini --yolo --resume latest -p',
    home: {
      '.gemini/settings.json': JSON.stringify({
        security: { auth: { selectedType: 'gemini-api-key' } },
        model: { name: 'gemini-2.5-pro' },
        privacy: { usageStatisticsEnabled: false },
      }),
      '.gemini/trustedFolders.json': '{"/tmp/job/project": "TRUST_FOLDER"}',
    },
  },
  opencode: {
    env: Object.fromEntries(
      ['MODELS_FETCH', 'AUTOUPDATE', 'DEFAULT_PLUGINS'].map((name) => [`OPENCODE_DISABLE_${name}`, '1']),
    ),
    ask: 'opencode run',
    again: 'opencode run --continue',
    home: {
      '.local/share/opencode/auth.json': `{"anthropic": {"type": "api", "key": "${KEY}"}}`,
      '.config/opencode/opencode.json': JSON.stringify({
        model: 'anthropic/claude-sonnet-4-5',
        provider: { anthropic: { options: { baseURL: `${MODEL}/v1` } } },
      }),
    },
  },
};

const STAGE = `
  /usr/sbin/ip link set lo up; mkdir /tmp/node; mount --bind ${dirname(dirname(condaProgram('node')))} /tmp/node
  export KEYS=/tmp/job/keys; read -r < <(node /tmp/sluice/test/agents/model.js)
  export PATH=/tmp/sluice/test/agents/node_modules/.bin:/tmp/node/bin:$PATH; unset SCRIPT`;

async function withAgent(name, script, { asUser = false, home: more = {} } = {}) {
  const { env, ask, again, home: files } = AGENTS[name];
  const home = makeHome({ ...files, ...more }, { 'kept.txt': 'kept\n', 'search.sh': SEARCH });
  const before = home.list().map((path) => [path, /\.\w+$/.test(path.slice(1)) && home.read(path)]);
  const JOB = `unset JOB; git init -q; git add .; git commit -qm first
    ask() { sluice run --session "$1" -- ${ask} "$2" < /dev/null; }
    again() { sluice run --session "$1" -- ${again} "$2" < /dev/null; }
    ${script}`;
  const start = asUser ? `${AS_NOBODY.prepare}\n${AS_NOBODY.exec}` : 'exec bash -ec "$JOB"';
  const flags = '--mount --net --pid --fork --kill-child --mount-proc';
  const result = await inNamespaces(home.project, flags, `${STAGE}\n${start}`, { ...env, JOB }, 200_000);
  expect(result.status, result.stdout + result.stderr).toBe(0);
  // Nothing of the agent's reaches the person's own files, and only the model gets the real key.
  expect(home.list().map((path) => [path, /\.\w+$/.test(path.slice(1)) && home.read(path)])).toEqual(before);
  const keys = readFileSync(join(home.project.root, 'keys'), 'utf8').replaceAll('Bearer ', '');
  expect(new Set(keys.trim().split('\n'))).toEqual(new Set([KEY]));
  return { ...result, project: home.project };
}

const answers = (stdout) => stdout.match(/DONE prompts=\d+( told)?/g);

test.each(Object.keys(AGENTS))(
  '%s edits, quits and resumes with its key outside, and undo takes back one prompt',
  { timeout: 220_000 },
  async (name) => {
    const { stdout, stderr } = await withAgent(
      name,
      `ask s "<write $PWD/one /> <sh sh search.sh />"
    again s "<sh echo two > two />"
    again s "<write $PWD/three /> <sh echo more >> two; rm kept.txt />"
    echo ---; sluice diff s; sluice undo s; sluice diff s; sluice fs s cat /two; sluice fs s cat /found
    echo ---; sluice timeline s; sluice log s --json | grep kept.txt | grep -v 'op.:.\\(prompt\\|tool\\|run\\)' | tail -1; echo ---; sluice timeline s --json
    echo ---; sluice fork s copy; mv $SLUICE_HOME/homes /tmp/lost; again copy '<sh true />'`,
    );
    const [turns, undone, timeline, calls, forked] = stdout.split('---\n');
    expect(answers(turns), stdout + stderr).toEqual([1, 2, 3].map((count) => `DONE prompts=${count}`));
    expect(undone.replace(/^.*\.git.*\n/gm, '')).toMatch(
      /^A f \/found\nD f \/kept.txt\nA f \/one\nA f \/three\nA f \/two\nTook back in s: prompt-3: .*\nA f \/found\nA f \/one\nA f \/two\ntwo\n0\n$/,
    );
    expect(timeline).toMatch(/prompt-3: .*\n(.*three.*\n)+.*success.*echo more >> two; rm kept.txt\n/);
    const { call } = JSON.parse(timeline.trim().split('\n').at(-1));
    expect(JSON.parse(calls).find(({ id }) => id === call).parameters.command).toContain('rm kept.txt');
    // The fork has the conversation from the workspace's file alone.
    expect(answers(forked)).toEqual([`DONE prompts=4${name === 'opencode' ? '' : ' told'}`]);
  },
);

describe.each([
  ['root', false],
  ['an ordinary user', true],
])('as %s', (_, asUser) => {
  test.each(['claude', 'codex'])('%s works inside its own sandbox', { timeout: 220_000 }, async (name) => {
    const { stdout, stderr } = await withAgent(
      name,
      `ask s "<write $PWD/one /> <sh echo two > two; touch /var/tmp/outside || echo refused > refused />"
      again s '<sh cat one two refused > all />'; echo ---; sluice fs s cat /all; sluice diff s`,
      { asUser, home: AGENTS[name].inOwnSandbox },
    );
    const [turns, files] = stdout.split('---\n');
    expect(answers(turns), stdout + stderr).toEqual(['DONE prompts=1', 'DONE prompts=2']);
    expect(files, stdout + stderr).toBe('written\ntwo\nrefused\nA f /all\nA f /one\nA f /refused\nA f /two\n');
  });
});
