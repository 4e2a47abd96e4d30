import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { transformSync } from 'esbuild';
import { chromium } from 'playwright-core';
import { build, createServer, preview } from 'vite';
import { expect, onTestFinished, test } from 'vitest';
import { succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url));
const BUILT = join(CHECKOUT, 'dist/sdk/browser');

const APP = {
  'package.json': '{ "type": "module" }',
  'index.html': '<script type="module" src="/main.ts"></script>',
  'job.ts': `import { Workspace } from 'sluicefs';
    export async function job(id: string): Promise<string> {
      const workspace = await Workspace.open({ id, policy: { rules: [{ glob: '*.pem', ops: [] }] } });
      await workspace.fs.appendFile('/visits', 'x');
      const refusal = await workspace.agent('a').fs.writeFile('/a.pem', '').catch((error) => error.code);
      const file: File = await workspace.toFile();
      return [file.name, await workspace.fs.readFile('/visits', 'utf8'), refusal].join(' ');
    }`,
  'worker.ts': `import { job } from './job.js';
    job('worker').then((text) => postMessage(text), (error) => postMessage(String(error)));`,
  'main.ts': `import { job } from './job.js';
    const worker = new Worker(new URL('./worker.ts', import.meta.url), { type: 'module' });
    const inWorker = new Promise((resolve) => { worker.onmessage = ({ data }) => resolve(data); worker.onerror = resolve; });
    Promise.all([job('page').catch(String), inWorker]).then((texts) => {
      document.body.append(Object.assign(document.createElement('output'), { textContent: texts.join(', ') }));
    });`,
  'tsconfig.json': JSON.stringify({
    compilerOptions: {
      module: 'preserve',
      customConditions: ['browser'],
      strict: true,
      skipLibCheck: true,
      noEmit: true,
    },
  }),
};

/** An app with the packed package, and none of its dependencies: a browser must need none. */
function makeApp() {
  const project = makeProject(APP);
  const installed = join(project.dir, 'node_modules/sluicefs');
  mkdirSync(installed, { recursive: true });
  const pack = ['pack', '--ignore-scripts', '--pack-destination', project.root];
  execFileSync('npm', pack, { cwd: CHECKOUT, stdio: 'pipe' });
  execFileSync('sh', ['-c', 'tar -xzf *.tgz --strip-components=1 -C "$0"', installed], { cwd: project.root });
  return project;
}

test('the packed package works in a page and in a worker through Vite, with no set-up, and has its types', async () => {
  const app = makeApp();
  await succeeds(app.sh(`'${CHECKOUT}/node_modules/.bin/tsc' >&2`));
  const address = { host: '127.0.0.1', port: 0 };
  const config = { root: app.dir, logLevel: 'warn', server: address, preview: address };
  await build(config);
  const [browser, ...servers] = await Promise.all([
    chromium.launch({ executablePath: '/usr/bin/chromium' }),
    createServer(config).then((server) => server.listen()),
    preview(config),
  ]);
  onTestFinished(async () => {
    await browser.close();
    await Promise.all(servers.map((server) => server.close()));
  });
  for (const { resolvedUrls } of servers) {
    const page = await browser.newPage();
    for (const visits of ['x', 'xx']) {
      await page.goto(resolvedUrls.local[0]);
      expect(await page.textContent('output')).toBe(`page.db ${visits} EACCES, worker.db ${visits} EACCES`);
    }
  }
});

const OWN_SCRIPTS = readdirSync(BUILT).filter((name) => /^(?!sqlite3).*\.js$/.test(name));
const read = (name: string) => readFileSync(join(BUILT, name), 'utf8');

test("the scripts come to at most 150,000 bytes gzipped, without SQLite's files", () => {
  expect(OWN_SCRIPTS).toEqual(['index.js', 'sluice-worker.js']);
  expect(OWN_SCRIPTS.reduce((sum, name) => sum + gzipSync(read(name)).length, 0)).toBeLessThanOrEqual(150_000);
});

test('the build uses no part of the global Buffer, which a browser lacks', () => {
  const define = { Buffer: 'GLOBAL_BUFFER', 'globalThis.Buffer': 'GLOBAL_BUFFER' };
  const uses = (code: string) => transformSync(code, { define }).code.match(/.*GLOBAL_BUFFER.*/g) ?? [];
  expect(uses('Buffer.from("")')).toHaveLength(1);
  expect(OWN_SCRIPTS.flatMap((name) => uses(read(name)))).toEqual([]);
});
