import { describe, expect, test } from 'vitest';
import { asOrdinaryUser, inNamespaces } from '../support/namespaces.js';
import { makeProject } from '../support/sluice.js';

describe('an ordinary user', { timeout: 60_000 }, () => {
  test('runs a command, sees what it did and applies it', async () => {
    const project = makeProject({ 'a.txt': 'old\n', 'gone.txt': 'gone\n' });
    const result = await asOrdinaryUser(
      project,
      `test "$(id -u)" != 0; mkdir -p ~/.cache/pip; echo cached > ~/.cache/pip/data
      sluice doctor > /dev/null
      sluice run --session fix --agent codex -- sh -ec 'sed -i s/old/new/ a.txt; rm gone.txt; echo made > b.txt
        echo more >> ~/.cache/pip/data; mkdir -p ~/.cache/a/b; chmod 500 ~/.cache/a; echo token > ~/.codex/auth.json'
      cat a.txt ~/.cache/pip/data ~/.codex/auth.json
      sluice diff fix; sluice apply fix --yes > /dev/null; cat *.txt`,
    );
    expect(result, result.stderr).toMatchObject({
      status: 0,
      stdout: 'old\ncached\ntoken\nM f /a.txt\nA f /b.txt\nD f /gone.txt\nnew\nmade\n',
    });
  });

  test("runs a channel as themselves, with none of their variables in any process's environment", async () => {
    const result = await asOrdinaryUser(
      makeProject({ 'data.txt': 'data\n' }),
      `DUMMY=secret sluice run --input data.txt --output out --env ME=$(id -u) -- sh -ec '
        test $(id -u) = $ME; test -O output; cat input/data.txt > output/copy
        cat /proc/*/environ 2> /dev/null | grep -c DUMMY=secret || true'
      cat out/copy`,
    );
    expect(result, result.stderr).toMatchObject({ status: 0, stdout: '0\ndata\n' });
  });

  test('is left with no mount or throwaway file after kill -9', async () => {
    const result = await asOrdinaryUser(
      makeProject(),
      `mkdir ~/.cache; mkfifo ~/ready
      sluice run -- sh -c 'mkdir -p ~/.cache/a/b; chmod 0 ~/.cache/a; echo; exec sleep 600' > ~/ready & run=$!
      read < ~/ready; entry=/tmp/sluice-$(id -u)/$run-
      grep -c $entry /proc/self/mountinfo > /dev/null; kill -9 $run; wait $run || true
      sluice ls > /dev/null; grep $entry /proc/self/mountinfo || ls -d $entry* || ls -d /dev/shm/\${entry#/tmp/}* || echo clean`,
    );
    expect(result, result.stderr).toMatchObject({ status: 0, stdout: 'clean\n' });
  });
});

describe('a machine that lacks something', { timeout: 60_000 }, () => {
  test.each([
    ['/dev/fuse', 'mount -t tmpfs none /dev; touch /dev/null', /\/dev\/fuse/],
    [
      'user namespaces',
      // The root of a namespace needs no other to make a sandbox, so it loses mount namespaces too.
      'echo 0 | tee /proc/sys/user/max_{user,mnt}_namespaces > /dev/null',
      /turned off.*sysctl user\.max_user_namespaces.*need no sandbox/s,
    ],
    ['bubblewrap', 'ln -s "$(command -v fusermount3)" /tmp/bin; PATH=/tmp/bin', /apt install bubblewrap/],
    ['Perl', 'mount --bind /dev/null /usr/bin/perl', /perl.* is missing.*apt install perl/s],
  ])('without %s, names the cause and runs nothing', async (_, deprive, cause) => {
    const script = `${deprive}
      sluice run -- /bin/echo ran || echo "run $?"; sluice doctor > /tmp/report || echo "doctor $?"`;
    const result = await inNamespaces(makeProject(), '--user --map-root-user --mount', script);
    expect(result.stdout, result.stderr).toBe('run 125\ndoctor 1\n');
    expect(result.stderr).toMatch(cause);
  });

  test('runs no channel as root when there is no other user to be', async () => {
    const script = 'sluice run --output out -- echo ran';
    const result = await inNamespaces(makeProject(), '--user --map-root-user --mount', script);
    expect(result).toMatchObject({ status: 125, stdout: '', stderr: expect.stringContaining('must not run as root') });
  });

  test('refuses a runtime directory that others could write', async () => {
    const script = 'mkdir -m 777 /tmp/sluice-0; sluice run -- echo ran';
    const result = await inNamespaces(makeProject(), '--user --map-root-user --mount', script);
    expect(result).toMatchObject({ status: 125, stdout: '', stderr: expect.stringContaining('mode 0700') });
  });
});
