import { cpSync, mkdtempSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fail, ROOT, SLUICE, say, succeeds } from './commands.js';
import { compile } from './compile.js';
import { setUp } from './setup.js';

const EDITED = 'src/greeting.js';
const SED = process.platform === 'darwin' ? 'sed -i ""' : 'sed -i';
const JOB = `npm ci && ${SED} s/Helo/Hello/ ${EDITED} && npm test && mv notes.txt NOTES.md`;

setUp();
say('Building');
if (!compile()) fail('The build failed.');

const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'sluice-example-')));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));
// Ctrl-C reaches the running step too. Outlive it, so that the copy is removed after its mount is.
process.on('SIGINT', () => {});
const project = join(scratch, 'project');
cpSync(join(ROOT, 'examples/project'), project, { recursive: true });

const env = { ...process.env, SLUICE_HOME: join(scratch, 'state'), npm_config_update_notifier: 'false' };
const readEdited = () => readFileSync(join(project, EDITED), 'utf8');

function step(explanation, ...command) {
  console.error();
  say(explanation);
  console.error(`$ ${command.map((word) => (word.includes(' ') ? `'${word}'` : word)).join(' ')}`);
  const words = command[0] === 'sluice' ? [process.execPath, SLUICE, ...command.slice(1)] : command;
  if (!succeeds(words, { cwd: project, env })) {
    fail('That step failed.', `To check this machine: node ${SLUICE} doctor`);
  }
}

say(`Copied examples/project, whose test fails on a typo, to ${project}`);
const original = readEdited();
step('Mend it in a sandbox', 'sluice', 'run', '--session', 'fix', '--', 'sh', '-c', JOB);
step('The project itself still has the typo', 'grep', '-n', 'Helo', EDITED);
step('See what changed', 'sluice', 'diff', 'fix', '-p');
step('See every file that was opened, written or renamed', 'sluice', 'log', 'fix');
if (readEdited() !== original) fail('The project changed before the apply.');
step('Apply it', 'sluice', 'apply', 'fix', '--yes');
step("Now the project's own test passes", 'npm', 'test');
console.error();
say('Done. To put sluice on your PATH: npm install -g "./$(npm pack | tail -1)"');
