import { expect } from 'vitest';
import { environmentFor, serveModel } from '../../examples/frameworks/test/scripted-messages.js';
import { startHranaServer, TOKEN } from '../support/hrana-server.js';
import { makeProject } from '../support/sluice.js';
import { runProgram, runShell, testOf } from './examples.js';
import { channelJob, FITTED, nodeProject } from './projects.js';

const IMPORT = "import { Workspace } from 'sluicefs';";
const OPEN = `${IMPORT} await using workspace = await Workspace.open({ id: 'w', base: '.' });`;
const QUIET_NPM = {
  env: { npm_config_offline: 'true', npm_config_audit: 'false', npm_config_update_notifier: 'false' },
};

testOf(['README#From a program'], "the README's program runs the tests and applies its note", async (blocks) => {
  const project = nodeProject();
  expect(await runProgram(project, blocks, QUIET_NPM)).toMatch(/old\n.*\/notes\.md/s);
  expect(project.read('notes.md')).toBe('hello');
});

testOf(
  [
    'Workspace',
    'Running a command',
    'Files',
    'Streams',
    'Watching',
    'Keys and tool calls',
    'Transactions',
    'Encryption',
  ].map((heading) => `sdk#${heading}`),
  "the SDK's page is one program, which prints what its comments say",
  async (blocks) => {
    const project = makeProject();
    const after = "console.log(await fs.readFile('/done.md', 'utf8'), await vault.kv.get('token'))";
    expect(await runProgram(project, [...blocks, after])).toMatch(
      /notes\.md.*size\.txt.*example\.com.*visible: false.*\[ '\/src\/a\.ts' \].*a = 2.*rename \/src\/a\.ts \/src\/b\.ts.*Ada.*duration_ms.*Short\. secret/s,
    );
    expect([project.read('size.txt'), project.read('copy-on-host.md')]).toEqual(['5\n', 'hello']);
  },
);

testOf(['apply#Choosing'], 'a program applies one hunk of two', async ([code]) => {
  const middle = 'same\n'.repeat(20);
  const project = makeProject({ 'src/app.ts': `a\n${middle}z\n` });
  await runProgram(project, [OPEN, `await workspace.fs.writeFile('/src/app.ts', \`A\n${middle}Z\n\`);`, code]);
  expect(project.read('src/app.ts')).toBe(`A\n${middle}z\n`);
});

testOf(['snapshots#From a program'], 'a program takes a snapshot, forks it and exports that', async ([code]) => {
  const project = nodeProject();
  await runProgram(project, [OPEN, code], QUIET_NPM);
  expect(await runShell(project, 'tar -xzOf other-way.tar.gz --wildcards "*a.ts"')).toBe('old\n');
});

testOf(['channel#The file channel 3'], 'a program runs a channel job', async ([code]) => {
  const project = channelJob();
  await runProgram(project, [IMPORT, code]);
  expect(project.read('results/summary.csv')).toContain(FITTED);
});

testOf(['policies#In the SDK'], "a program's own rule asks, and its callback answers", async ([code]) => {
  const after = `for (const path of ['/src/a.bak', '/src/a.ts'])
    console.log(await workspace.agent('intern').fs.unlink(path).then(() => 'ok', (error) => error.code));
    await workspace.close();`;
  expect(await runProgram(nodeProject({ 'src/a.bak': '' }), [IMPORT, code, after])).toBe('ok\nEACCES\n');
});

testOf(['from-agentfs#Moving from AgentFS'], "AgentFS's first program runs", async (blocks) => {
  const project = makeProject();
  await runProgram(project, blocks);
  expect(await runShell(project, 'sluice fs my-agent cat /notes.md')).toBe('hello');
});

testOf(['cloudflare#Remote Turso'], 'a program writes to a database over HTTP', async ([code]) => {
  const { url, database } = await startHranaServer();
  await runProgram(makeProject(), [`const url = '${url}', authToken = '${TOKEN}';`, code]);
  expect(database.prepare('SELECT name FROM fs_dentry').pluck().all()).toEqual(['notes.md']);
});

const WRITE = [['write_file', { path: '/todo.txt', content: 'TODO' }]];
const SCRIPTED = "import { scriptedModel } from './examples/frameworks/test/scripted-model.ts';";

/** Each snippet of the page follows its opening, gets a scripted model, and must leave that file. */
function testOfFramework(heading: string, before: string, after = '', setUp = async (_project) => ({})) {
  const names = ['frameworks#Agent frameworks', `frameworks#${heading}`];
  testOf(names, `the snippet for ${heading} writes to the workspace`, async ([opening, code]) => {
    const project = makeProject({ 'src/a.ts': '// TODO\n' });
    const end = "console.log(await workspace.fs.readFile('/todo.txt', 'utf8')); await workspace.close();";
    const options = { modules: 'examples/frameworks/node_modules', env: await setUp(project) };
    const pieces = [opening, "const prompt = 'Write it.';", before, code, after, end];
    expect(await runProgram(project, pieces, options)).toMatch(/TODO\n+$/);
  });
}

testOfFramework('just-bash', '');
testOfFramework('Vercel AI SDK', `${SCRIPTED} const model = scriptedModel(${JSON.stringify(WRITE)});`);
testOfFramework(
  'Mastra',
  `${SCRIPTED} const instructions = 'Write.';
  const model = scriptedModel(${JSON.stringify([['mastra_workspace_write_file', WRITE[0][1]]])});`,
  'await agent.generate(prompt);',
  async () => ({ MASTRA_TELEMETRY_DISABLED: '1' }),
);
testOfFramework(
  'OpenAI Agents SDK',
  `import { setDefaultModelProvider, setTracingDisabled } from '@openai/agents';
  import { assistantMessage, functionCall, ScriptedModel } from '@openai/agents/testing';
  const turns = [[functionCall(...${JSON.stringify(WRITE[0])}, { callId: 'a' })], [assistantMessage('Done.')]];
  setTracingDisabled(true);
  const model = new ScriptedModel(turns);
  setDefaultModelProvider({ getModel: () => model });`,
);
testOfFramework('Claude Agent SDK', '', '', async ({ env }) => environmentFor((await serveModel(WRITE)).url, env.HOME));
