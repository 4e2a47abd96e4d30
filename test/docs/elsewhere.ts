// The examples for other runtimes than Node.
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { extname, join } from 'node:path';
import { build } from 'esbuild';
import { parse } from 'jsonc-parser';
import { chromium } from 'playwright-core';
import { expect, onTestFinished } from 'vitest';
import { testGateway } from '../support/gateway.js';
import { makeProject } from '../support/sluice.js';
import { startWorker } from '../support/workerd.js';
import { filledIn, inCheckout, runShell, testOf } from './examples.js';

testOf(
  ['cloudflare#Durable Objects', 'cloudflare#Durable Objects 2'],
  'the Durable Object answers, with the settings of the page',
  async ([code, settings]) => {
    const { compatibility_date, compatibility_flags, durable_objects, migrations } = parse(settings);
    const [{ name, class_name }] = durable_objects.bindings;
    const route = `export default { fetch: (request, { ${name}: all }) => all.get(all.idFromName('a')).fetch(request) };`;
    const { outputFiles } = await build({
      stdin: { contents: code + route, loader: 'ts', resolveDir: inCheckout('') },
      bundle: true,
      write: false,
      format: 'esm',
      conditions: ['workerd', 'worker', 'browser'],
      external: ['cloudflare:workers'],
    });
    const worker = startWorker(outputFiles[0].text, {
      compatibilityDate: compatibility_date,
      compatibilityFlags: compatibility_flags,
      durableObjects: {
        [name]: { className: class_name, useSQLite: migrations[0].new_sqlite_classes.includes(class_name) },
      },
    });
    onTestFinished(() => worker.dispose());
    expect(await (await worker.dispatchFetch('http://localhost/')).text()).toBe('hello');
  },
);

testOf(
  ['browser#In a browser', 'browser#To and from the command line', 'browser#To and from the command line 2'],
  "a page's workspace is downloaded, loaded again and read by the command",
  async ([open, transfer, commands]) => {
    const project = makeProject();
    const browser = await chromium.launch({ executablePath: '/usr/bin/chromium' });
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    // The second block goes on from the first, with the workspace open and its own download chosen.
    const script = `${open.replace('await workspace.close();', '')}
      const input = { files: [await workspace.toFile()] };
      ${transfer}
      document.title = await copy.fs.readFile('/plan.md', 'utf8');`;
    const html = `<script type=importmap>{ "imports": { "sluicefs": "/index.js" } }</script><script type=module>${script}</script>`;
    const server = createServer(({ url }, response) => {
      const path = inCheckout(`dist/sdk/browser${url}`);
      const type = { '.js': 'text/javascript', '.wasm': 'application/wasm' }[extname(url)];
      response.writeHead(200, { 'content-type': type ?? 'text/html' });
      response.end(type && existsSync(path) ? readFileSync(path) : html);
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close().closeAllConnections());
    const [download] = await Promise.all([
      page.waitForEvent('download'),
      page.goto(`http://127.0.0.1:${server.address().port}`),
    ]);
    await page.waitForFunction(() => document.title === 'hello');
    await download.saveAs(join(project.dir, download.suggestedFilename()));
    expect(await runShell(project, commands)).toMatch(/^hello.*planner/s);
  },
);

testOf(
  ['other-languages#Go, Rust and other languages'],
  'curl fetches the document for a generator',
  async ([fetching]) => {
    const project = makeProject();
    await runShell(project, filledIn(fetching, { 'http://127.0.0.1:8080': (await testGateway()).url }));
    expect(JSON.parse(project.read('openapi.json')).openapi).toBe('3.0.3');
  },
);
