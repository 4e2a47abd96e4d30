// examples/gateway, as its visitors use it.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer, get } from 'node:http';
import { text } from 'node:stream/consumers';
import type { Page } from 'playwright-core';
import { expect, onTestFinished, test, vi } from 'vitest';
import { freePort, startMinio } from '../../scripts/minio.js';
import { PYTHON } from '../../scripts/python.js';
import { succeeds } from '../support/expectations.js';
import { caller, spawnGateway } from '../support/gateway.js';
import { startPostgres } from '../support/postgres.js';
import { browser, openPage, PATIENCE_MS, press } from '../support/review-page.js';
import { makeProject, mountsUnder, type Project } from '../support/sluice.js';

const APP = new URL('../../examples/gateway/app.py', import.meta.url).pathname;
const PACKAGE = new URL('../../clients/python/src', import.meta.url).pathname;
const TOKEN = /sluice_[\w-]{30}/;
const ROWS = 90_000;
/** Past the gateway's large-file size. */
const LARGE = `day,sales,note\n${Array.from({ length: ROWS }, (_, day) => `${day},${day % 10},${'x'.repeat(90)}\n`).join('')}`;
const MARKUP = '<img src=x onerror=alert(1)>';
const SCRIPT = `<script>localStorage.ran = 'yes'</script>`;
const HTML = `<!doctype html>${SCRIPT}`;
const SVG = `<svg xmlns="http://www.w3.org/2000/svg" width="40" height="30">${SCRIPT}<circle r="9"/></svg>`;

function startService(project: Project, args: string[], env = {}) {
  const child = spawn(PYTHON, ['-B', APP, ...args], {
    cwd: project.dir,
    env: { ...project.env, PYTHONPATH: PACKAGE, ...env },
  });
  // Its gateway shares this pipe, so the pipe ends only when both have.
  const ended = text(child.stderr);
  const stop = () => {
    child.kill('SIGTERM');
    return ended;
  };
  onTestFinished(async () => expect(await stop()).not.toContain('Traceback'));
  const failed = ended.then((stderr) => Promise.reject(new Error(stderr)));
  return Promise.race([once(child.stdout, 'data'), failed]).then(([line]) => ({ origin: String(line).trim(), stop }));
}

async function otherSite(): Promise<string> {
  const server = createServer(({ url }, response) => {
    const [type, body] = { '/a.svg': ['image/svg+xml', SVG], '/a.html': ['text/html', HTML] }[url] ?? ['text/html', ''];
    response.writeHead(200, { 'Content-Type': type }).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

async function statusOf(page: Page): Promise<string> {
  await page.locator('#run:enabled').waitFor();
  return page.getByRole('status').innerText();
}

async function upload(page: Page, name: string, content: string): Promise<string> {
  await statusOf(page);
  await page.getByLabel('Upload a CSV').setInputFiles({ name, mimeType: 'text/csv', buffer: Buffer.from(content) });
  return statusOf(page);
}

async function run(page: Page, code?: string) {
  if (code) await page.getByLabel('Python').fill(code);
  await press(page, 'Run');
  return { status: await statusOf(page), log: await page.locator('#log').innerText() };
}

const namesIn = (page: Page, list: string) => page.locator(`#${list} li > :first-child`).allInnerTexts();
const linkTo = (page: Page, name: string) => page.getByRole('link', { name, exact: true }).getAttribute('href');
const sizeOf = (page: Page, name: string) =>
  page.getByAltText(name).evaluate((image) => image.decode().then(() => [image.naturalWidth, image.naturalHeight]));
const fetchedBy = (page: Page, url: string) =>
  page.evaluate((url) => fetch(url).then((got) => got.text(), String), url);

async function downloadZip(page: Page): Promise<Record<string, Buffer>> {
  const [download] = await Promise.all([page.waitForEvent('download'), page.getByText('Download all').click()]);
  expect(download.suggestedFilename()).toBe('results.zip');
  const unzip = `import json, sys, zipfile
with zipfile.ZipFile(sys.argv[1]) as zip: print(json.dumps({name: zip.read(name).hex() for name in zip.namelist()}))`;
  const files = JSON.parse(execFileSync(PYTHON, ['-c', unzip, await download.path()], { encoding: 'utf8' }));
  return Object.fromEntries(Object.entries(files).map(([name, hex]) => [name, Buffer.from(hex, 'hex')]));
}

async function onItsOwnGateway(project: Project) {
  const { origin } = await startService(project, ['--port', '0', '--data', 'data']);
  const token = await succeeds(project.sluice(['token', 'create', '--tenant', 'code-interpreter', '--data', 'data']));
  return { origin, token: token.trim(), gateways: 1 };
}

async function onTwoGateways(project: Project) {
  const [postgres, minio, port] = await Promise.all([startPostgres(), startMinio(), freePort()]);
  const args = ['--store', postgres.url, '--blobs', minio.bucket, '--cors', `http://127.0.0.1:${port}`];
  Object.assign(project.env, minio.env);
  const gateways = await Promise.all([spawnGateway(project, args), spawnGateway(project, args)]);
  onTestFinished(async () => {
    for (const { child } of gateways) child.kill('SIGTERM');
    await Promise.all(gateways.map(({ finished }) => finished));
    await Promise.all([postgres.stop(), minio.stop()]);
  });
  const token = (
    await succeeds(project.sluice(['token', 'create', '--tenant', 'acme', '--store', postgres.url]))
  ).trim();
  const urls = gateways.flatMap(({ url }) => ['--gateway', url]);
  const { origin } = await startService(project, ['--port', String(port), ...urls], { SLUICE_TOKEN: token });
  return { origin, token, gateways: 2 };
}

test.for([
  ['its own gateway', onItsOwnGateway],
  ['two gateways with PostgreSQL and MinIO', onTwoGateways],
])('on %s, a visitor uploads, runs jobs, sees the chart and takes the zip', async ([, start], context) => {
  const { origin, token, gateways } = await start(makeProject());
  expect(token).toMatch(TOKEN);
  const page = await openPage(context, 'about:blank');
  const [traffic, puts, linkOrigins] = [[], [], new Set<string>()];
  page.on('response', (response) => {
    const [request, url] = [response.request(), new URL(response.url())];
    traffic.push(url.href, request.allHeaders(), response.allHeaders());
    if (url.origin === origin) traffic.push(response.text());
    else if (response.ok()) linkOrigins.add(url.origin);
    if (request.method() === 'PUT') puts.push(url.pathname);
  });
  await page.goto(origin);

  expect(await upload(page, 'small.csv', 'a,b\n1,2\n')).toBe('Uploaded small.csv.');
  expect(await upload(page, 'sales é.csv', LARGE)).toBe('Uploaded sales é.csv.');
  expect(LARGE.length).toBeGreaterThan(8 * 2 ** 20);
  expect(puts).toEqual(['/v1/links/small.csv', '/v1/links/sales%20%C3%A9.csv']);
  expect(await run(page)).toEqual({
    status: 'The job succeeded.',
    log: expect.stringContaining(`sales é.csv: ${ROWS} rows`),
  });
  const shown = await sizeOf(page, 'chart.png');
  const zip = await downloadZip(page);
  expect(Object.keys(zip)).toEqual(['chart.png', 'summary.csv']);
  expect(shown).toEqual([zip['chart.png'].readUInt32BE(16), zip['chart.png'].readUInt32BE(20)]);
  expect(String(zip['summary.csv'])).toContain(`count,${ROWS}.0,${ROWS}.0\nmean,${(ROWS - 1) / 2},4.5\n`);
  const [stored, received, , requests, conversations] = await page.getByRole('definition').allInnerTexts();
  // The CSV has 8.9 MB, and all else is small.
  for (const figure of [stored, received]) expect(figure).toMatch(/^(8\.9|9|9\.1) MB$/);
  expect(conversations).toBe('1');
  expect(Number(requests)).toBeGreaterThan(10);
  // With two, the browser has sent its files to one and got the chart from the other.
  expect(linkOrigins.size).toBe(gateways);

  const tenant = caller(`${[...linkOrigins][0]}/v1/workspaces`, token);
  const [{ id }] = (await tenant.get('?label=app=code-interpreter')).json.workspaces;
  expect((await tenant.patch(`/${id}`, { ttl: '5m' })).status).toBe(200);
  const files = { 'page.html': HTML, 'drawing.svg': SVG, 'disguised.png': HTML, [MARKUP]: '' };
  const second = `import glob, os
for name, content in ${JSON.stringify(files)}.items(): open(f"output/{name}", "w").write(content)
print(${JSON.stringify(MARKUP)}, sorted(os.listdir("input")))
for path in glob.glob("/proc/[0-9]*/environ") + glob.glob("/proc/[0-9]*/cmdline"):
    try: print(open(path).read())
    except OSError: pass`;
  const { status, log } = await run(page, second);
  expect(status, log).toBe('The job succeeded.');
  expect(log).toContain(`${MARKUP} ['job.py', 'sales é.csv', 'small.csv']`);
  expect(log).toContain(`WORKSPACE_ID=${id}`);
  expect(await namesIn(page, 'results')).toEqual(Object.keys(files).sort());
  expect(Date.parse((await tenant.get(`/${id}`)).json.expiresAt)).toBeGreaterThan(Date.now() + 50 * 60_000);
  expect((await tenant.get(`/${id}/tokens`)).json.tokens.filter(({ revokedAt }) => !revokedAt)).toEqual([]);
  expect(JSON.stringify(await Promise.all(traffic))).not.toMatch(TOKEN);

  expect(await sizeOf(page, 'drawing.svg')).toEqual([40, 30]);
  const [site, tab] = [await otherSite(), await browser.newPage()];
  onTestFinished(() => tab.close());
  const hasRunAt = async (url: string) => {
    await tab.goto(url);
    return tab.evaluate(() => [localStorage.ran, localStorage.clear()][0] === 'yes');
  };
  // Served plainly, both do run.
  expect([await hasRunAt(`${site}/a.html`), await hasRunAt(`${site}/a.svg`)]).toEqual([true, true]);
  for (const name of ['page.html', 'drawing.svg']) {
    const [download] = await Promise.all([
      tab.waitForEvent('download'),
      tab.goto(await linkTo(page, name)).catch(String),
    ]);
    expect(readFileSync(await download.path(), 'utf8')).toBe(files[name]);
  }
  const link = await linkTo(page, 'disguised.png');
  await tab.goto(link);
  expect(await tab.evaluate(() => [document.contentType, self.origin])).toEqual(['image/png', 'null']);
  expect(await hasRunAt(new URL('/healthz', link).href)).toBe(false);

  await tab.goto(site);
  expect([await fetchedBy(page, link), await fetchedBy(tab, link)]).toEqual([HTML, 'TypeError: Failed to fetch']);
});

test('a job that fails leaves no result, and visitors and sites are kept apart', async (context) => {
  const { origin } = await startService(makeProject(), ['--port', '0']);
  const page = await openPage(context, origin);
  expect(await upload(page, 'notes.txt', 'a')).toBe('Choose a file whose name ends in .csv and has no slash.');
  expect(await upload(page, `${MARKUP}.csv`, 'mine')).toBe(`Uploaded ${MARKUP}.csv.`);
  const killedWriter = `import os
open("artifacts/kept", "w").write("from the first")
open("output/whole.txt", "w").write("whole")
if os.fork() == 0:
    half = open("output/half.txt", "wb", buffering=0)
    half.write(b"ha")
    os.kill(os.getpid(), 9)
os.wait()`;
  expect(await run(page, killedWriter)).toEqual({
    status: 'The job succeeded.',
    log: expect.stringContaining('Left out /output/half.txt'),
  });
  const gateway = new URL(await linkTo(page, 'whole.txt'));
  const failing = `import socket
print(open("artifacts/kept").read(), "x" * 50_000, open("artifacts/kept").read())
for name in "whole.txt", "new.txt": open(f"output/{name}", "w").write("spoilt")
socket.create_connection(("127.0.0.1", ${gateway.port}))`;
  const { status, log } = await run(page, failing);
  expect(status).toBe('The job failed.');
  expect(log).toMatch(/^x+ from the first\nTraceback.*ConnectionRefusedError.*status 1\.$/s);
  expect(log.length).toBeLessThan(21_000);
  await page.reload();
  await statusOf(page);
  expect(await namesIn(page, 'inputs')).toEqual([`${MARKUP}.csv`]);
  expect(await downloadZip(page)).toEqual({ 'whole.txt': Buffer.from('whole') });

  const stranger = await openPage(context, origin);
  const look = await run(stranger, 'import os; print(os.listdir("input"), os.listdir("artifacts"))');
  expect(look).toEqual({ status: 'The job succeeded.', log: "['job.py'] []\n" });
  expect(await namesIn(stranger, 'results')).toEqual([]);

  const Conversation = await page.evaluate(() => localStorage.conversation);
  const post = (path: string, body, headers = {}) =>
    caller(origin, '').post(path, body, { Conversation, Origin: origin, ...headers });
  const site = await otherSite();
  expect((await post('/state', {})).json.inputs).toHaveLength(1);
  for (const Origin of [site, 'null']) expect((await post('/run', { code: '' }, { Origin })).status).toBe(403);
  for (const bad of [post('/upload-link', { name: '../results/a.csv' }), post('/run', { code: 1 }), post('/run', '{')])
    expect((await bad).status).toBe(400);
  expect((await post('/state', {}, { Conversation: '' })).status).toBe(400);
  const [rebound] = await once(get(origin, { headers: { Host: `rebound.test:${new URL(origin).port}` } }), 'response');
  expect(rebound.resume().statusCode).toBe(404);
});

const ENDLESS = { code: 'import time\nopen("output/early", "w").close()\ntime.sleep(600)' };
const visitor =
  (origin: string) =>
  (path: string, body = {}) =>
    caller(origin, '').post(path, body, { Origin: origin, Conversation: 'a'.repeat(32) });

test('a job is ended at its timeout, and a second one is refused meanwhile', async () => {
  const post = visitor((await startService(makeProject(), ['--port', '0', '--timeout', '2'])).origin);
  const answers = await Promise.all([post('/run', ENDLESS), post('/run', ENDLESS)]);
  expect(answers.sort((a, b) => a.status - b.status).map(({ json }) => json)).toEqual([
    { succeeded: false, log: expect.stringContaining('reached its timeout of 2 s') },
    { detail: 'Another job is running. Try again when it has ended.' },
  ]);
  expect((await post('/state')).json.results).toEqual([]);
});

test('SIGTERM ends the service with its job and its gateway, and leaves no data', async () => {
  const project = makeProject();
  const { origin, stop } = await startService(project, ['--port', '0', '--timeout', '600']);
  const post = visitor(origin);
  const { url } = (await post('/upload-link', { name: 'a.csv' })).json;
  const job = post('/run', ENDLESS).catch(String);
  const isRunning = () =>
    readdirSync('/proc').some((pid) => {
      try {
        return readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes(`${new URL(url).origin}/v1/workspaces/`);
      } catch {
        return false;
      }
    });
  await vi.waitFor(() => expect(isRunning()).toBe(true), { timeout: PATIENCE_MS });
  await stop();
  await job;
  expect(isRunning()).toBe(false);
  await expect(fetch(url)).rejects.toMatchObject({ cause: { code: 'ECONNREFUSED' } });
  expect(mountsUnder(project.root)).toEqual([]);
  expect(readdirSync(project.env.TMPDIR)).toEqual([]);
});
