import { readdirSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { fails, succeeds } from '../support/expectations.js';
import { onPlatform } from '../support/platforms.js';

test.concurrent.for(['darwin', 'win32'])(
  'the SDK, MCP and the gateway work on %s, without /proc or koffi',
  async (platform, { onTestFinished }) => {
    const { sh, recorded } = onPlatform(platform, {}, onTestFinished);
    expect(await succeeds(sh('node /tmp/sluice/test/support/portable-check.js'))).toBe('SDK\nMCP\ngateway\n');
    // prom-client tries this for one of its metrics, and does without it.
    expect(recorded('touched').replace('/proc/self/limits\n', '')).toBe('');
  },
);

test.concurrent.for(['darwin', 'win32'])(
  'on %s a process counts as alive until it ends, whatever the machine is called',
  async (platform, { onTestFinished }) => {
    const load = "const { localHolders } = await import('/tmp/sluice/dist/platform/holders.js');";
    const script = `ask() { node --input-type=module -e "$LOAD console.log(localHolders().isAlive('$holder'))"; }
      coproc node --input-type=module -e "$LOAD console.log(localHolders().self); process.stdin.resume()"
      read -r holder <&"$COPROC"; ask; kill $!; wait $! || ask`;
    expect(await succeeds(onPlatform(platform, {}, onTestFinished).sh(script, { LOAD: load }))).toBe('true\nfalse\n');
  },
);

test('Windows refuses what needs the host’s paths or a mount, and names WSL', async () => {
  const { sh, dir } = onPlatform('win32');
  const { stdout, stderr } = await sh(`sluice init job --channel > /dev/null; sluice fs job write /output/a text
    for words in 'init p --base .' 'run true' 'run --session job true' 'exec job true' 'mount job /tmp/bin' \
      'extract job out' 'export job tree'; do sluice $words || echo $?; done; sluice ps --json`);
  expect(stdout).toBe('1\n125\n125\n125\n1\n1\n1\n[]\n');
  expect(stderr.match(/not available on Windows\.\n.*WSL 2/g)).toHaveLength(7);
  expect(readdirSync(dir)).toEqual(['.agentfs']);
});

describe.concurrent('on a disk that ignores case and Unicode form', () => {
  const onMac = ({ onTestFinished }, files) => onPlatform('darwin', files, onTestFinished);
  const sdk = (sh, code) =>
    sh('node --input-type=module -e "$CODE"', {
      CODE: `const { Workspace } = await import('/tmp/sluice/dist/index.js');
        const policy = { rules: [{ glob: '**/.env', ops: [] }] };
        const workspace = await Workspace.open({ id: 'w', base: '.', policy });
        const { fs } = workspace;
        try { ${code} } finally { await workspace.close(); }`,
    });

  test('no other spelling leads to a denied, deleted or hidden file', async (context) => {
    const files = { 'sub/.env': 'secret', 'caf\u00e9': 'old', 'sub/open': 'open', gone: 'old' };
    const { sh, recorded } = onMac(context, files);
    const code = `await fs.unlink('/gone'); await fs.unlink('/caf\u00e9');
      for (const path of ['sub/.ENV', 'cafe\u0301', 'GONE', '.AGENTFS/w.db', 'SUB/open', 'sub/.env', 'sub/open'])
        console.log(await workspace.agent('a').fs.readFile('/' + path, 'utf8').catch(({ code }) => code));`;
    expect(await succeeds(sdk(sh, code))).toBe(`${'ENOENT\n'.repeat(5)}EACCES\nopen\n`);
    expect(recorded('opened-without-links')).toContain('/project/sub/open\n');
    expect(recorded('touched')).toBe('');
  });

  test.for([
    ['a file of the project', "await fs.writeFile('/README', 'agent')", /takes \/README for another name/],
    ['a new file', "await fs.writeFile('/n', '1'); await fs.writeFile('/N', '2')", /for another name/],
    ['the workspaces’ directory', "await fs.writeFile('/.AgentFS/x.db', '')", /keeps for its own files/],
  ])('an apply writes nothing if a name would be taken for %s', async ([, code, refusal], context) => {
    const { sh, read, dir } = onMac(context, { readme: 'person' });
    await succeeds(sdk(sh, `await fs.writeFile('/A-first', ''); ${code}`));
    expect(await fails(sh('sluice apply w --yes'))).toMatch(refusal);
    expect([read('readme'), readdirSync(dir)]).toEqual(['person', ['.agentfs', 'readme']]);
  });

  test('a rename that only changes case is applied, and can be undone', async (context) => {
    const { sh } = onMac(context, { readme: 'text' });
    await succeeds(sdk(sh, "await fs.rename('/readme', '/README')"));
    const script = 'sluice apply w --yes >&2; ls; cat README; echo; sluice apply w --undo --yes >&2; ls';
    expect(await succeeds(sh(script))).toBe('README\ntext\nreadme\n');
  });

  test('extract leaves the second of two names that would be one', async (context) => {
    const { sh, read } = onMac(context, {});
    const { stderr } = await sh(`sluice init job --channel
      sluice fs job write /output/A first; sluice fs job write /output/a second; sluice extract job out`);
    expect(stderr).toContain('the disk may take it for /output/A');
    expect(read('out/A')).toBe('first');
  });
});
