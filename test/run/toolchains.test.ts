// Real toolchains, laid out in a home directory as their managers do.
import { realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { describe, expect, test } from 'vitest';
import { condaProgram } from '../../scripts/conda.js';
import { succeeds } from '../support/expectations.js';
import { makeHome } from '../support/home.js';
import { AS_NOBODY, inNamespaces } from '../support/namespaces.js';
import { makeProject } from '../support/sluice.js';

const prefixOf = (program) => dirname(dirname(condaProgram(program)));

const HOME = {
  '.gitconfig':
    '[user]\nname = Dummy\nemail = dummy@example.test\nsigningKey = ~/.ssh/key.pub\n[gpg]\nformat = ssh\n[commit]\ngpgSign = true\n',
  '.pyenv/shims/python': '#!/bin/sh\nexec "$HOME/.pyenv/versions/3/bin/python" "$@"\n',
  '.cargo/bin/cargo': '#!/bin/sh\nPATH=$HOME/.rustup/toolchains/stable/bin:$PATH exec cargo "$@"\n',
  '.cargo/config.toml':
    '[source.crates-io]\nreplace-with = "kept"\n[source.kept]\ndirectory = ".cargo/registry/kept"\n' +
    '[registry]\ntoken = "dummy"\nglobal-credential-providers = [\n  "cargo:token",\n]\n',
  '.cargo/registry/kept/answer/Cargo.toml': '[package]\nname = "answer"\nversion = "1.0.0"\n',
  '.cargo/registry/kept/answer/src/lib.rs': 'pub const ANSWER: u8 = 42;\n',
  '.cargo/registry/kept/answer/.cargo-checksum.json': '{"files": {}}',
  'dependency/package.json': '{"name": "answer", "version": "1.0.0"}',
  'dependency/index.js': 'module.exports = 42;\n',
};

const PROJECT = {
  'package.json': '{"name": "app", "scripts": {"test": "node -p \\"process.execPath + require(\'answer\')\\""}}',
  'Cargo.toml': '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\nanswer = "1"\n',
  'src/main.rs': 'fn main() { println!("{}", answer::ANSWER) }\n',
  '.gitignore': 'node_modules\n.venv\ntarget\n',
};

const INSTALL = `
  mount_at() { mkdir -p ~/$2; mount --bind $1 ~/$2; }
  mount_at ${prefixOf('node')} .nvm/versions/node/v22
  mount_at ${prefixOf('python')} .pyenv/versions/3
  mount_at ${prefixOf('cargo')} .rustup/toolchains/stable`;

// The package is in npm's cache alone: the lockfile names a registry that doesn't exist.
const WORK = `
  export PATH=~/.nvm/versions/node/v22/bin:~/.pyenv/shims:~/.cargo/bin:$PATH
  unset GIT_AUTHOR_NAME GIT_COMMITTER_NAME
  (cd ~/dependency; npm pack; npm cache add answer-1.0.0.tgz) >&2
  npm install --offline ~/dependency/answer-1.0.0.tgz >&2; rm -r node_modules ~/dependency
  sed -i 's|"answer": "file:[^"]*"|"answer": "1.0.0"|; s|"file:[^"]*"|"https://registry.example.test/answer.tgz"|' package*.json
  git init -q
  sluice run --session s -- sh -ec '
    npm ci --no-audit >&2; npm test --silent
    python -m venv .venv; .venv/bin/python -c "import pip, sys; print(sys.base_prefix)"
    cargo run --quiet
    git add .; git commit -qm first; git log --format=%an'
  sluice run --session s -- .venv/bin/python -c 'print("again")'`;

test.each([
  ['root', `${INSTALL}\n${WORK}`],
  ['an ordinary user', `${AS_NOBODY.prepare}\n${INSTALL}\n${AS_NOBODY.exec}`],
])('as %s, npm, a venv, cargo and a commit work with no flags', { timeout: 120_000 }, async (_, script) => {
  const { project } = makeHome(HOME, PROJECT);
  const result = await inNamespaces(project, '--mount --net', script, { JOB: WORK });
  expect(result.stdout, result.stderr).toBe(
    '/tmp/job/user/.nvm/versions/node/v22/bin/node42\n/tmp/job/user/.pyenv/versions/3\n42\nDummy\nagain\n',
  );
  expect(result.stderr).toMatch(/^sluice: .*commits are unsigned/m);
});

describe('started by root', { timeout: 60_000 }, () => {
  test("a command unpacks another owner's archive, and gives no file away", async () => {
    const { project, path } = makeHome({ 'allowed/file': 'data' });
    await succeeds(project.sh('tar -C ~/allowed --owner=1234 --group=1234 -cf release.tar file'));
    const script = `tar -xf release.tar; tar -C /tmp -xf release.tar; cat file /tmp/file; chown 1234 ~/allowed/file`;
    expect(await succeeds(project.sluice(['run', '--allow', path('allowed'), 'sh', '-ec', script]))).toBe('datadata');
    expect(await succeeds(project.sh('stat -c %u ~/allowed/file'))).toBe('0\n');
  });

  test("a command writes a user's project as that user, who still owns what is applied", async () => {
    const project = makeProject({ 'src/file': 'old\n' });
    await succeeds(project.sh('chown -R 1234:1234 .; chmod 700 . src'));
    expect(await succeeds(project.run('s', 'echo new > src/file; touch src/made; id -u; whoami'))).toBe('1234\nuser\n');
    await succeeds(project.sluice(['apply', 's', '--yes']));
    expect(await succeeds(project.sh('cat src/file; stat -c %u src/*'))).toBe('new\n1234\n1234\n');
  });

  test('a command starts its own bubblewrap, and neither has any power over the host', async () => {
    const { project, path } = makeHome({ 'allowed/theirs': 'private', 'shown/file': '' });
    await succeeds(project.sh('chown 1234 ~/allowed/theirs; chmod 600 ~/allowed/theirs'));
    project.write(
      'try.sh',
      `for step in 'cat ${path('allowed/theirs')}' 'chmod 666 ${path('allowed/theirs')}' 'cat /etc/shadow' \\
        'mknod ${path('allowed/device')} c 1 3' 'mount -o remount,bind,rw ${path('shown')}' 'touch ${path('shown/file')}' \\
        'test -w /proc/sys/kernel/core_pattern' 'unshare -pf --mount-proc true' true
      do $step 2> /dev/null && echo $step; done`,
    );
    const script = `sh try.sh; bwrap --bind / / --dev /dev --unshare-pid --proc /proc --unshare-net sh try.sh`;
    const flags = ['--allow', path('allowed'), '--read', path('shown')];
    expect(await succeeds(project.sluice(['run', ...flags, 'sh', '-ec', script]))).toBe('true\ntrue\n');
  });
});

test("for an ordinary user, ssh takes the system's settings and bubblewrap starts", { timeout: 60_000 }, async () => {
  const script = `mkdir /tmp/drop-ins; echo 'Port 2299' > /tmp/drop-ins/10-port.conf; mount --bind /tmp/drop-ins /etc/ssh/ssh_config.d
    ${AS_NOBODY.prepare}\n${AS_NOBODY.exec}`;
  const JOB = `sluice run -- sh -ec 'ssh -TG example.test | grep ^port; bwrap --ro-bind / / --unshare-all --proc /proc echo nested'`;
  expect(await succeeds(inNamespaces(makeProject(), '--mount', script, { JOB }))).toBe('port 2299\nnested\n');
});

test('a venv in the project finds its Python wherever that lies, and shows nothing else by its word', async () => {
  const { project, path } = makeHome({ 'private/bin/notes': '' });
  await succeeds(project.sh(`${condaProgram('python')} -m venv --without-pip .venv`));
  project.write('venv/pyvenv.cfg', `home = ${path('private/bin')}\n`);
  const script = `.venv/bin/python -c 'import sys; print(sys.base_prefix)'; test ! -e ~/private`;
  expect(realpathSync((await succeeds(project.run('s', script))).trim())).toBe(realpathSync(prefixOf('python')));
});

test('a commit is signed once the key is shown', async () => {
  const { project, path, run } = makeHome(HOME);
  await succeeds(project.sh('mkdir ~/.ssh; ssh-keygen -qt ed25519 -N "" -f ~/.ssh/key; git init -q'));
  const script = 'git commit -q --allow-empty -m signed; git cat-file commit HEAD';
  expect(await succeeds(run(script, ['--read', path('.ssh/key')]))).toContain('SSH SIGNATURE');
});

test("root's command writes the caches in a user's closed home", async () => {
  const { project, run } = makeHome({ '.npm/_cacache/data': 'cached\n' });
  await succeeds(project.sh('chown -R 1234 ~; chmod 750 ~'));
  expect(await succeeds(run('cd ~/.npm/_cacache; echo more >> data; cat data'))).toBe('cached\nmore\n');
});
