import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { installWheel } from '../../scripts/python.js';
import { succeeds } from '../support/expectations.js';
import { spawnGateway } from '../support/gateway.js';
import { inCheckout, runShell, testOf } from './examples.js';
import { channelJob } from './projects.js';

const ABOUT = `import importlib.metadata, importlib.resources, sluicefs
print(sluicefs.__file__, importlib.metadata.version("sluicefs"), (importlib.resources.files(sluicefs) / "py.typed").is_file())`;
// The agent asks again and again, so the example hears of it however late it subscribes.
const ASKING = `import threading, time
asks = gateway.create_workspace("asks", policy={"rules": [{"prefix": "/workspace", "ops": ["read", "list"], "ask": ["create"]}]})
agent, approved = Gateway(token=asks.create_token("ann").token).workspace("asks"), threading.Event()
def ask():
    for count in range(60):
        threading.Thread(target=lambda: (agent.fs.mkdir(f"/{count}"), approved.set()), daemon=True).start()
        if approved.wait(0.5):
            return print("approved")
threading.Thread(target=ask).start()`;

testOf(
  ['python#Python', 'python#Async', 'python#pandas and fsspec', 'python#Events', 'from-agentfs#Python'],
  "a wheel that is installed outside the checkout runs the manual's Python programs",
  async ([flow, async, pandas, events, local]) => {
    const project = channelJob({ 'model.bin': Buffer.alloc(9 * 2 ** 20, 'model') });
    const [token, { url }, python] = await Promise.all([
      runShell(project, 'sluice token create --tenant acme'),
      spawnGateway(project, []),
      installWheel(join(project.root, 'python')),
    ]);
    const run = (...pieces: string[]) =>
      succeeds(
        project.sh('exec "$PYTHON" -c "$PROGRAM"', {
          env: { PYTHON: python, PROGRAM: pieces.join('\n'), SLUICE_URL: url, SLUICE_TOKEN: token.trim() },
        }),
      );
    const { version } = JSON.parse(readFileSync(inCheckout('package.json'), 'utf8'));
    expect((await run(ABOUT, flow, async, ASKING, events)).split('\n')).toEqual([
      expect.stringMatching(`^${project.root}/.* ${version} True$`),
      "['/output/report.md'] []",
      '/artifacts/model.bin',
      String(9 * 2 ** 20),
      'approved',
      '',
    ]);
    expect(project.read('results/report.md')).toBe('45 lines');
    // Nothing imports the package here, so fsspec must find it by its entry point.
    expect(await run(pandas, 'print(pandas.read_csv("sluice://job/output/summary.csv").x[0])')).toBe('44.0\n');
    expect(await run(local)).toBe(`hello ${2n ** 70n}\n`);
    expect(await runShell(project, 'sluice fs my-agent cat /notes.md')).toBe('hello');
  },
);
