import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { makeProject } from '../support/sluice.js';

const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url));
const readJson = (path: string) => JSON.parse(readFileSync(path, 'utf8'));

/** Lays out the packed package as npm would, but links its dependencies, since one takes minutes to compile. */
function install(prefix: string): string {
  const installed = join(prefix, 'node_modules/sluicefs');
  mkdirSync(installed, { recursive: true });
  execFileSync('npm', ['pack', '--ignore-scripts', '--pack-destination', prefix], { cwd: CHECKOUT, stdio: 'pipe' });
  execFileSync('sh', ['-c', 'tar -xzf *.tgz --strip-components=1 -C "$0"', installed], { cwd: prefix });
  for (const name of Object.keys(readJson(join(installed, 'package.json')).dependencies)) {
    const link = join(prefix, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(CHECKOUT, 'node_modules', name), link);
  }
  return installed;
}

test('the packed package does the job outside the checkout, and holds only what the source builds', async () => {
  const project = makeProject({ 'a.txt': 'old\n' });
  const prefix = join(project.root, 'prefix');
  const installed = install(prefix);
  const main = join(installed, readJson(join(installed, 'package.json')).bin.sluice);
  const sluice = async (args: string) => {
    const result = await project.sh(`"$MAIN" ${args}`, { env: { MAIN: main } });
    expect(result.status, result.stderr).toBe(0);
    return result.stdout;
  };

  await sluice('run --session fix -- sed -i s/old/new/ a.txt');
  expect(project.read('a.txt')).toBe('old\n');
  expect(await sluice('diff fix -p')).toContain('-old\n+new\n');
  expect(await sluice('log fix')).toContain('a.txt');
  await sluice('apply fix --yes');
  expect(project.read('a.txt')).toBe('new\n');

  const script = `import { Workspace } from 'sluicefs'; console.log(typeof Workspace.open)`;
  const imported = await project.sh(`node --input-type=module -e "${script}"`, { cwd: prefix });
  expect(imported.stdout, imported.stderr).toBe('function\n');

  const built = readdirSync(join(installed, 'dist'), { recursive: true, encoding: 'utf8' }).filter(
    (path) => !/^(cli\/LICENSES|web(\/|$)|sdk\/browser\/(sqlite3|LICENSES))/.test(path),
  );
  expect(existsSync(join(installed, 'dist/web/index.html'))).toBe(true);
  const sourceOf = (path: string) => join(CHECKOUT, 'src', path.replace(/\.(js|d\.ts)$/, '.ts'));
  expect(built.filter((path) => path.includes('.test.') || !existsSync(sourceOf(path)))).toEqual([]);
});

test('an install whose scripts were held back says how to build SQLite', async () => {
  const project = makeProject();
  const sqlite = 'node_modules/better-sqlite3-multiple-ciphers';
  const copy = `cd ..; cp -r "$CHECKOUT"/{dist,package.json} .; mkdir -p ${sqlite}
    cp -r "$CHECKOUT"/${sqlite}/{lib,package.json} ${sqlite}; ln -s "$CHECKOUT"/node_modules/[!b]* node_modules
    cd project; node ../dist/cli/main.js doctor || node ../dist/cli/main.js run -- true`;
  const { status, stdout, stderr } = await project.sh(copy, { env: { CHECKOUT } });
  const cure = `cd '${project.root}/${sqlite}' && npm run install`;
  expect([status, stdout, stderr]).toEqual([125, expect.stringContaining(cure), expect.stringContaining(cure)]);
});

test('the lockfile ties no package to one registry', () => {
  const packages = Object.entries<{ resolved?: string }>(readJson(join(CHECKOUT, 'package-lock.json')).packages);
  expect(packages.filter(([, { resolved }]) => resolved).map(([path]) => path)).toEqual([]);
});
