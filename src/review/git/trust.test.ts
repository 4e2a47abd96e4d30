import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { bash, scratchDirectory, tryOut, versionOf } from '../../../test/support/differences.js';
import { Project } from '../../fs/overlay/project.js';
import { findUntrusted } from './trust.js';

const REPOSITORY = 'git init -q --template=; mkdir .git/hooks; echo a >a; git add a; git commit -qm start';
const SUBMODULE = 'git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library deps/lib';
const HUSKY = 'mkdir -p .husky/_; echo a >.husky/pre-commit; git config core.hooksPath .husky/_';

async function untrustedAfter(setup: string, change: string) {
  const project = scratchDirectory();
  bash(project, `${REPOSITORY}; ${setup}`);
  return findUntrusted(tryOut(project, change).differences, new Project(project));
}

test.each([
  ['new repositories', ':', 'git init -q new; git init -q --bare bare; git clone -q . copy'],
  ['commits and branches', ':', 'git checkout -qb hooks/config; git commit -qm x --allow-empty; git branch -qt config'],
  [
    'a name and remotes',
    ':',
    'git config user.name A; git remote add a https://example.com/a; git remote add b git@example.com:b',
  ],
  ['a submodule', ':', `${SUBMODULE}; git -C deps/lib branch hooks/config`],
  ['a split index', 'git update-index --split-index', 'echo b >a; touch b; git add .'],
  [
    'a new shared index of version 4',
    ':',
    'touch .gitx ..a; git add .; git update-index --index-version 4 --split-index',
  ],
  ['a sparse index', 'mkdir d; touch d/x; git add d; git commit -qm d', 'git sparse-checkout set --sparse-index e'],
  [
    'indexes with SHA-256',
    ':',
    'git init -q --object-format=sha256 n; cd n; touch a; git add a; git commit -qm a; git worktree add -q t',
  ],
  ['a submodule that is moved', SUBMODULE, 'git mv deps/lib lib'],
  [
    'a worktree that shares the hooks in use',
    'touch .git/hooks/update; git config core.hooksPath "$PWD/.git/hooks"',
    'git worktree add -q t',
  ],
  ['a worktree', ':', 'git worktree add -q tree'],
  ['a harmless key beside a risky one that was there', 'git config core.pager less', 'git config user.name A'],
  ['deletions', 'touch .git/hooks/pre-commit; git config alias.x !x', 'rm .git/hooks/*; git config --unset alias.x'],
  ['ordinary files named like those of git', HUSKY, 'mkdir hooks; touch hooks/pre-commit config HEAD; ln -s a link'],
  [
    'a rebase without commands',
    ':',
    'mkdir .git/rebase-merge; echo "pick abc exec x" >.git/rebase-merge/git-rebase-todo',
  ],
])('no trust is needed for %s', async (_, setup, change) => {
  expect(await untrustedAfter(setup, change)).toEqual([]);
});

test.each([
  ['a new hook', ':', 'touch .git/hooks/pre-commit', '/.git/hooks/pre-commit'],
  ['a hook made executable', 'touch .git/hooks/update', 'chmod +x .git/hooks/update', '/.git/hooks/update'],
  ['a hook in another letter case', ':', 'mkdir -p d/.GiT/Hooks; touch d/.GiT/Hooks/x', '/d/.GiT/Hooks/x'],
  ["a submodule's hook", SUBMODULE, 'touch .git/modules/deps/lib/hooks/x', '/.git/modules/deps/lib/hooks/x'],
  ["a bare repository's hook", ':', 'git init -q --bare b; touch b/hooks/x', '/b/hooks/x'],
  ["a bare repository's config", ':', 'git init -q --bare b; git -C b config core.pager x', '/b/config'],
  ['a repository formed around an old config', 'mkdir -p b/objects b/refs; touch b/config', 'touch b/HEAD', '/b/HEAD'],
  ['a link in place of the hooks', ':', 'rmdir .git/hooks; ln -s ../d .git/hooks', '/.git/hooks'],
  ['a link in place of .git', ':', 'mkdir d; ln -s ../x d/.git', '/d/.git'],
  ['a .git file that leaves the project', ':', 'mkdir d; echo "gitdir: ../../.git/modules/x" >d/.git', '/d/.git'],
  ['a .git file that goes by a link', ':', 'mkdir d; echo "gitdir: ../l/../.git/modules/x" >d/.git', '/d/.git'],
  ['an index that is none', ':', 'echo x >.git/index', '/.git/index'],
  ['a repository formed around an old index', 'mkdir -p b/objects b/refs; touch b/index', 'touch b/HEAD', '/b/HEAD'],
  ['a checkout moved to another .git', ':', 'mkdir -p d/.git; git config core.worktree ../d', '/.git/config'],
  [
    "a submodule's checkout moved to its parent's",
    SUBMODULE,
    'git -C deps/lib config core.worktree ../../../..',
    '/.git/modules/deps/lib/config',
  ],
  [
    "a submodule's checkout moved to a worktree",
    `${SUBMODULE}; git worktree add -q t`,
    'git -C deps/lib config core.worktree ../../../../t',
    '/.git/modules/deps/lib/config',
  ],
  [
    'a checkout formed around old hooks',
    'git config core.hooksPath h; mkdir -p w/h; touch w/h/pre-commit',
    'git worktree add -q t; cp t/.git w',
    '/w/.git',
  ],
  [
    'a checkout given to another repository',
    'git config core.hooksPath h; git init -q w; mkdir w/h; touch w/h/pre-commit',
    'git worktree add -q t; rm -rf w/.git; cp t/.git w',
    '/w/.git',
  ],
  ['a commondir', ':', 'echo ../d >.git/commondir', '/.git/commondir'],
  [
    "a worktree's config",
    'git worktree add -q t',
    'git config -f .git/worktrees/t/config.worktree core.pager x',
    '/.git/worktrees/t/config.worktree',
  ],
  ["husky's scripts", HUSKY, 'echo b >.husky/pre-commit', '/.husky/pre-commit'],
  [
    'the hooks path of a new worktree',
    'git config core.hooksPath h',
    'git worktree add -q t; mkdir t/h; touch t/h/x',
    '/t/h/x',
  ],
  [
    "a submodule's hooks path",
    `${SUBMODULE}; git -C deps/lib config core.hooksPath h`,
    'mkdir deps/lib/h; touch deps/lib/h/x',
    '/deps/lib/h/x',
  ],
  ['a link on the way to the hooks path', 'git config core.hooksPath tools/hooks', 'ln -s d tools', '/tools'],
  ['a script that a hook links to', 'ln -s ../../check .git/hooks/pre-commit', 'touch check', '/check'],
  ['a directory that the hooks link to', 'rmdir .git/hooks; mkdir h; ln -s ../h .git/hooks', 'touch h/x', '/h/x'],
  [
    'a file included by an included file',
    'git config include.path ../one; git config -f one includeIf.onbranch:x.path two',
    'touch two',
    '/two',
  ],
  [
    'a rebase that runs a command',
    ':',
    'mkdir .git/rebase-merge; echo " x make" >.git/rebase-merge/git-rebase-todo',
    '/.git/rebase-merge/git-rebase-todo',
  ],
  ['a config that git cannot parse', ':', 'echo "[" >>.git/config', '/.git/config'],
  [
    'a value that now comes last',
    'git config core.pager x; git config --add core.pager less',
    'git config --unset core.pager less',
    '/.git/config',
  ],
])('trust is needed for %s', async (_, setup, change, path) => {
  expect(await untrustedAfter(setup, change)).toEqual([{ path, reason: expect.any(String) }]);
});

test.each([
  ['core.fsmonitor', './x'],
  ['core.hookspath', 'h'],
  ['core.worktree', 'hooks'],
  ['alias.st', '!x'],
  ['filter.a.clean', 'x'],
  ['include.path', '../x'],
  ['submodule.a.update', '!x'],
  ['remote.a.url', 'ext::sh -c x'],
  ['remote.a.url', 'helper://x'],
  ['remote.a.url', 'ssh://-oProxyCommand=x/y'],
  ['branch.main.remote', 'ext::x'],
  ['unheard.of', 'x'],
])('setting %s to %s needs trust, and the key is named', async (key, value) => {
  expect(await untrustedAfter(':', `git config ${key} '${value}'`)).toEqual([
    { path: '/.git/config', reason: `git config that sets ${key}` },
  ]);
});

test('an index of any kind that names a path outside the working files needs trust', async () => {
  const project = scratchDirectory();
  bash(project, `${REPOSITORY}; ${SUBMODULE}; git worktree add -q t; touch 12345678; git add 12345678`);
  const index = bash(project, 'cat .git/index').toString('latin1');
  const paths = ['index', 'modules/deps/lib/index', 'sharedindex.0a', 'worktrees/t/index'].map(
    (name) => `/.git/${name}`,
  );
  const untrustedWith = async (name: string) => {
    const after = versionOf(Buffer.from(index.replace('12345678', name), 'latin1'));
    const differences = paths.map((path) => ({ path, before: undefined, after }));
    return (await findUntrusted(differences, new Project(project))).map(({ path }) => path);
  };
  expect(await untrustedWith('.github/')).toEqual(paths);
  expect(await untrustedWith('.gitx/ab')).toEqual([]);
  for (const name of ['.git/abc', 'a/.GiT/b', 'abc/.git', '../abcde', 'a/./bcde', 'a//bcdef', '/abcdefg'])
    expect(await untrustedWith(name), name).toEqual(paths);
});

test('the hooks path of a repository around the project counts', async () => {
  const repository = scratchDirectory();
  bash(repository, `${REPOSITORY}; mkdir app; git config core.hooksPath app/h`);
  const hook = { path: '/h/pre-commit', before: undefined, after: versionOf(Buffer.from('x')) };
  expect(await findUntrusted([hook], new Project(join(repository, 'app')))).toMatchObject([{ path: hook.path }]);
});

test.each(['GIT_CONFIG_GLOBAL', 'GIT_CONFIG_SYSTEM'])('what %s includes on a condition counts', async (variable) => {
  const project = scratchDirectory();
  bash(
    project,
    `${REPOSITORY}; git config -f ../user 'includeIf.gitdir:/.path' work; git config -f ../work core.hooksPath h
    git config -f ../work includeIf.onbranch:x.path project/shared`,
  );
  vi.stubEnv('GIT_CONFIG_NOSYSTEM', '0');
  vi.stubEnv(variable, join(project, '../user'));
  onTestFinished(() => void vi.unstubAllEnvs());
  const { differences } = tryOut(project, 'mkdir h; touch h/pre-commit shared other');
  expect(await findUntrusted(differences, new Project(project))).toMatchObject([
    { path: '/h/pre-commit' },
    { path: '/shared' },
  ]);
});

test('without git no config is trusted', async () => {
  const project = scratchDirectory();
  const { differences } = tryOut(project, 'git init -q');
  vi.stubEnv('PATH', project);
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(await findUntrusted(differences, new Project(project))).toMatchObject([{ path: '/.git/config' }]);
});

test('one hook is found among 50,000 changes', async () => {
  const after = versionOf(Buffer.from('x'));
  const paths = Array.from({ length: 50_000 }, (_, i) => `/node_modules/p${Math.floor(i / 10)}/hooks/${i}.js`);
  const differences = [...paths, '/z/.git/hooks/x'].map((path) => ({ path, before: undefined, after }));
  expect(await findUntrusted(differences, new Project(scratchDirectory()))).toEqual([
    { path: '/z/.git/hooks/x', reason: 'a git hook' },
  ]);
});

test.each([
  ['an optional hooks path', 'git config core.hooksPath ":(optional)tools"'],
  ["a hooks path in a user's home", 'git config core.hooksPath "~$(id -un)/$(realpath --relative-to ~ "$PWD")/tools"'],
  ["a hooks path from git's prefix", 'git config core.hooksPath "%(prefix)/../../../../../..$PWD/tools"'],
  ['an optional include', 'git config include.path ":(optional)../tools/pre-commit"'],
])('a file in %s needs trust', async (_, setup) => {
  expect(await untrustedAfter(setup, 'mkdir tools; touch tools/pre-commit')).toMatchObject([
    { path: '/tools/pre-commit' },
  ]);
});

test('a ref storage with a path needs trust', async () => {
  const change = "printf '[extensions]\\nrefStorage = files:///elsewhere\\n' >> .git/config";
  expect(await untrustedAfter(':', change)).toMatchObject([{ reason: 'git config that sets extensions.refstorage' }]);
});

const write = (path: string, text: string) => `mkdir -p "$(dirname '${path}')"; printf '%s\\n' '${text}' > '${path}'`;

test.each([
  ['.claude/settings.json', '{"hooks": {}}'],
  ['web/.Claude/settings.local.json', '{"apiKeyHelper": "x"}'],
  ['.claude/settings.json', '{"\\u0068ooks": {}}'],
  ['.claude/settings.json', '{"model": "a", broken'],
  ['.claude/hooks/format.sh', 'x'],
  ['.claude/agents/a.md', '---\nhooks:\n  Stop: x\n---'],
  ['.mcp.json', '{}'],
  ['.codex/config.toml', 'notify = ["x"]'],
  ['.gemini/settings.json', '{"mcpServers": {}}'],
  ['opencode.json', '{"plugin": ["x"]}'],
  ['.opencode/plugins/a.js', 'x'],
  ['.cursor/hooks.json', '{}'],
  ['.vscode/tasks.json', '{"tasks": [{"runOptions": {"runOn": "folderOpen"}}]}'],
  ['.vscode/settings.json', '{"git.path": "./x"}'],
  ['lib/.envrc', 'x'],
  ['.pre-commit-config.yaml', 'repos: []'],
])('%s with %j needs trust', async (path, text) => {
  expect(await untrustedAfter(':', write(path, text))).toMatchObject([{ path: `/${path}` }]);
});

test.each([
  ['.claude/settings.json', '\ufeff{"model": "a",}\r', ':'],
  ['.claude/settings.json', '{"hooks": {"a": 1}, "model": "b"}', write('.claude/settings.json', '{"hooks": {"a": 1}}')],
  ['.claude/agents/a.md', '---\nname: a\n---\nExplain hooks.', ':'],
  ['.vscode/tasks.json', '{"tasks": [{"command": "make"}]}', ':'],
  ['.vscode/settings.json', '{"editor.tabSize": 2, "[go]": {"editor.insertSpaces": false}}', ':'],
  ['CLAUDE.md', 'x', ':'],
])('%s with %j needs none', async (path, text, setup) => {
  expect(await untrustedAfter(setup, write(path, text))).toEqual([]);
});

test("a link can't stand in for a tool's settings, and what one leads to already counts in their place", async () => {
  expect(await untrustedAfter(':', 'mkdir other; ln -s other .claude')).toMatchObject([{ path: '/.claude' }]);
  expect(await untrustedAfter('touch env; ln -s env .envrc', 'echo x > env')).toMatchObject([{ path: '/env' }]);
});

test.each([
  ['adding settings', ':', 'echo {} > sluice.json', '/sluice.json'],
  ['changing them', 'echo {} > sluice.json', 'echo >> sluice.json', '/sluice.json'],
  ['removing them', 'echo {} > sluice.json', 'rm sluice.json', '/sluice.json'],
  ['moving them away', 'echo {} > sluice.json', 'mv sluice.json old.json', '/sluice.json'],
  ['changing what they link to', 'echo {} > s; ln -s s sluice.json', 'echo >> s', '/s'],
  ['changing their policy file', write('sluice.json', '\ufeff{"policy": "ci/p"} // x'), write('ci/p', '{}'), '/ci/p'],
])('%s could loosen the sandbox, and needs trust', async (_, setup, change, path) => {
  expect(await untrustedAfter(setup, change)).toMatchObject([{ path }]);
});
