import { expect } from 'vitest';
import { spawnGateway } from '../support/gateway.js';
import { filledIn, freePort, runProgram, runShell, testOf } from './examples.js';
import { channelJob, FITTED } from './projects.js';

testOf(
  ['gateway#The gateway', 'large-files#Upload', 'gateway#Several agents'],
  'curl puts a small and a large file into a new gateway, and makes an exchange area',
  async ([start, upload, policy]) => {
    const port = await freePort();
    const project = channelJob({ 'brief.md': 'the brief', 'model.bin': Buffer.alloc(9 * 2 ** 20, 'model') });
    const printed = await runShell(
      project,
      filledIn(start, { 8080: port, 'serve http': `serve http --port ${port}` }),
      `owner() { curl -H "Authorization: Bearer $TOKEN" "$@"; }
      owner $W -d '{"id": "hub", "policy": ${policy}}'; owner $W -d '{"id": "spoke", "exchange": "hub"}'
      owner $W/spoke/files/shared/brief.md -T brief.md; owner $W/hub/files/brief.md | cmp - brief.md; W=$W/task`,
      upload,
      'owner -L $W/files/output/model.bin | cmp - model.bin; owner $W/files/input/brief.md',
    );
    expect(printed).toMatch(/"token":.*the brief$/s);
  },
);

testOf(
  [
    'client#Labels, forks and expiry',
    'client#Links and zips',
    'client#Events and webhooks',
    'client#Tenants and usage',
  ],
  'a program forks, links, hears of output, and manages a tenant',
  async (blocks) => {
    const project = channelJob();
    const { url } = await spawnGateway(project, []);
    const tokens = await runShell(project, 'sluice token create --tenant acme; sluice token create --admin');
    const given = `import { createWriteStream } from 'node:fs';
      import { pipeline } from 'node:stream/promises';
      import { Gateway } from 'sluicefs/client';
      const [token, adminToken] = ${JSON.stringify(tokens.split('\n'))}, gateway = new Gateway('${url}', { token });
      const file = 'a chart', lastSeen = 0, stop = new AbortController(), { signal } = stop;
      const deliver = (...event) => { console.log(...event); stop.abort(); };`;
    const printed = await runProgram(project, [given, filledIn(blocks.join('\n'), { 'http://127.0.0.1:8080': url })]);
    expect(printed).toMatch(/^chat-1 \d{4}.*\n1 chat-1 \/output\/chart.png\n.*maxWorkspaces: 100/s);
    expect(project.read('results.zip')).toMatch(/^PK.*chart\.png/s);
  },
);

testOf(
  ['client#From a program', 'client#Commands', 'client#A mount'],
  'a program, the commands and a mount all work on one workspace of a gateway',
  async ([program, commands, mount]) => {
    const project = channelJob({ 'images/a.png': 'image' });
    const [token, { url }] = await Promise.all([
      runShell(project, 'sluice token create --tenant acme'),
      spawnGateway(project, []),
    ]);
    const address = { 'http://127.0.0.1:8080': url };
    const given = `const tenantToken = '${token.trim()}', file = new Blob(['a,b']), show = console.log;`;
    expect(await runProgram(project, [given, filledIn(program, address)])).toMatch(/^1$/m);

    const printed = await runShell(
      project,
      `export SLUICE_TOKEN=${token}mkdir mnt; sluice inject ${url}/v1/workspaces/job job.py`,
      filledIn(commands, address),
      filledIn(mount, { ' /workspace': ' mnt' }),
      'cat results/summary.csv results/report.md mnt/input/images/a.png; sluice unmount mnt > /dev/null',
    );
    expect(printed).toMatch(new RegExp(`${FITTED}\\s+a,bimage$`));
  },
);

testOf(
  ['platform#Building a platform', 'links#Files in the browser', 'events#Events and webhooks'],
  'curl makes a tenant and a fork, moves files by links, and hears of an output',
  async ([start, links, event]) => {
    const port = await freePort();
    const project = channelJob({ 'brief.md': 'the brief' });
    const printed = await runShell(
      project,
      filledIn(start, { 8080: port, 'serve http': `serve http --port ${port}` }),
      links,
      `python3 -m zipfile -e input.zip unzipped; cmp unzipped/data.csv data.csv; cmp unzipped/brief.md brief.md
      api workspaces/chat/files/output/chart.png -X PUT -d chart; echo
      grep -m 1 output.finished <(api 'events?after=0' -N 2> /dev/null)`,
    );
    expect(printed).toMatch(/"workspaces":\[\{"id":"chat"[^\]]*\],"next":null.*"storedBytes":[1-9]/s);
    const [shown, any] = [JSON.parse(event), expect.any(String)];
    const heard = JSON.parse(printed.split('data: ').at(-1));
    expect(heard).toEqual({ ...shown, id: any, timestamp: any, data: { ...shown.data, etag: any } });
  },
);
