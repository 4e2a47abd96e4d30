// What the jobs work on. Each is built when it is first needed, and once.
import { cpSync, linkSync, lstatSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { ROOT } from '../scripts/commands.js';
import { node, quoted, run, shell } from './processes.js';

/** A few native binaries hold most of the bytes, and would turn a test of many files into one of throughput. */
const LARGEST_FILE = 2 ** 20;
export const NPM_CI = 'npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier --logs-max=0 --loglevel=error';

const MODULES = join(ROOT, 'node_modules');
/** What `tsc` can't run without. */
const COMPILER = /^(typescript|@typescript|@types\/node|undici-types)\//;
/** Git reads again every file that is as new as its index, until the index is written a second later. */
export const REFRESH_INDEX = 'sleep 1; git status';

/** In this order each directory is followed at once by all that it holds, as in any tar of a tree. */
const installed = () =>
  readdirSync(MODULES, { recursive: true })
    .filter((name) => !name.startsWith('.'))
    .map((name) => ({ name, key: name.replaceAll('/', '\0'), stats: lstatSync(join(MODULES, name)) }))
    .sort((a, b) => (a.key < b.key ? -1 : 1));

export class Fixtures {
  #built = new Map();

  constructor(root, sizes) {
    this.root = root;
    this.sizes = sizes;
    /** The base of every overlay, which nothing changes. */
    this.project = join(root, 'project');
    /** The same, for the jobs in a plain directory to change. */
    this.plain = join(root, 'plain');
    for (const directory of [this.project, this.plain]) mkdirSync(directory, { recursive: true });
  }

  /** Gives the path of `name`, after `build(path)` has made it. */
  once(name, build) {
    const path = join(this.root, name);
    if (!this.#built.has(name)) this.#built.set(name, build(path));
    return this.#built.get(name).then(() => path);
  }

  /** A tar of this checkout's node_modules, repeated side by side until it holds enough files. */
  modules() {
    return this.once('modules.tar', async (path) => {
      const entries = installed().filter(({ stats }) => stats.size <= LARGEST_FILE);
      for (let copy = 1, left = this.sizes.files; left > 0; copy++) {
        let input = '';
        for (const { name, stats } of entries) {
          input += `${name}\0`;
          if (stats.isFile() && --left === 0) break;
        }
        const rename = `--transform=s,^,node_modules/copy-${copy}/,S`;
        await run(
          ['tar', '-rf', path, '-C', MODULES, rename, '--hard-dereference', '--no-recursion', '--null', '-T-'],
          {
            input,
          },
        );
      }
    });
  }

  /** A bare repository of 1 KB files, whose two branches differ in a fifth of them. */
  origin() {
    return this.once('origin.git', async (path) => {
      const commit = (branch, step, from = '') => {
        let text = `commit refs/heads/${branch}\ncommitter Bench <bench@example.com> 0 +0000\ndata 0\n${from}`;
        for (let i = 0; i < this.sizes.files; i += step) {
          const content = `export const ${branch}${i} = ${i};\n`.repeat(40);
          text += `M 644 inline d${Math.floor(i / 50)}/f${i}.js\ndata ${content.length}\n${content}\n`;
        }
        return text;
      };
      await run(['git', 'init', '-q', '--bare', '-b', 'main', path]);
      const input = commit('main', 1) + commit('next', 5, 'from refs/heads/main\n');
      await run(['git', 'fast-import', '--quiet'], { cwd: path, input });
    });
  }

  /** A checkout of this many small files, with a few changed and a few untracked. */
  checkout(count) {
    return this.once(`checkout-${count}`, async (cwd) => {
      await run(['git', 'init', '-q', '-b', 'main', cwd]);
      let input = 'commit refs/heads/main\ncommitter Bench <bench@example.com> 0 +0000\ndata 0\n';
      for (let i = 0; i < count; i++)
        input += `M 644 inline d${Math.floor(i / 50)}/f${i}.js\ndata ${`${i}`.length}\n${i}\n`;
      await run(['git', 'fast-import', '--quiet'], { cwd, input });
      const dirty = 'for i in 0 1 2 3 4; do echo changed >> d0/f$i.js; echo new > d1/new$i; done';
      await run(shell(`git reset -q --hard; ${dirty}; ${REFRESH_INDEX}`), { cwd });
    });
  }

  /** The script that makes `repo`, a clone in which `git checkout -` goes to and fro between the branches. */
  async cloning() {
    return `git clone -q -b next ${quoted(await this.origin())} repo && git -C repo checkout -q main`;
  }

  repo() {
    return this.once('project/repo', async () => {
      for (const cwd of [this.project, this.plain]) await run(shell(await this.cloning()), { cwd });
      // Git reads again every file that is as new as its index, until the index is written a second later.
      await run(shell('sleep 1; git -C project/repo status; git -C plain/repo status'), { cwd: this.root });
    });
  }

  /** This checkout's sources and packages. Installing them warms npm's cache. */
  app() {
    return this.once('project/app', async (path) => {
      for (const name of ['src', 'tsconfig.json', 'package.json'])
        cpSync(join(ROOT, name), join(path, name), { recursive: true });
      const registry = (await run(['npm', 'config', 'get', 'registry'])).trim().replace(/\/$/, '');
      const lock = JSON.parse(readFileSync(join(ROOT, 'package-lock.json'), 'utf8'));
      // Without addresses npm would spend its time parsing lists of versions, and hide the filesystem's share.
      for (const [place, entry] of Object.entries(lock.packages)) {
        const name = entry.name ?? place.split('node_modules/').at(-1);
        if (place !== '') entry.resolved = `${registry}/${name}/-/${basename(name)}-${entry.version}.tgz`;
      }
      // npm refuses a lock file that leaves out another platform's binaries.
      const names = new Set(Object.keys(lock.packages).map((place) => place.split('node_modules/').at(-1)));
      for (const { optionalDependencies = {} } of Object.values(lock.packages)) {
        for (const name of Object.keys(optionalDependencies)) if (!names.has(name)) delete optionalDependencies[name];
      }
      writeFileSync(join(path, 'package-lock.json'), JSON.stringify(lock));
      await run(shell(`${NPM_CI} --include=dev --prefer-offline`), { cwd: path, env: process.env });
      await run(['cp', '-al', path, this.plain]);
    });
  }

  /** A repository in which this checkout's sources and packages are committed. */
  sources() {
    return this.once('sources', async (cwd) => {
      const { files, isReduced } = this.sizes;
      const packaged = installed().filter(({ name, stats }) => stats.isFile() && !basename(name).startsWith('.git'));
      const small = packaged.filter(({ name, stats }) => stats.size <= LARGEST_FILE && !COMPILER.test(name));
      const chosen = [
        ...packaged.filter(({ name }) => COMPILER.test(name)),
        ...(isReduced ? small.slice(0, files) : small),
      ];
      for (const name of ['src', 'tsconfig.json', 'package.json', ...chosen.map(({ name }) => `node_modules/${name}`)])
        cpSync(join(ROOT, name), join(cwd, name), { recursive: true });
      // With that threshold git puts most objects into a pack, as in a clone.
      const commit = `git init -q -b main; git -c core.bigFileThreshold=1 -c pack.compression=1 add -f .
        git -c user.name=Bench -c user.email=bench@example.com -c gc.auto=0 commit -qm Sources`;
      await run(shell(`${commit}; node_modules/typescript/bin/tsc --version; ${REFRESH_INDEX}`), { cwd });
      const count = Number(await run(shell('git ls-files | wc -l'), { cwd }));
      if (!isReduced && count < Math.min(files, 10_000))
        throw new Error(`The repository has only ${count} files. Install the development packages too.`);
    });
  }

  large() {
    return this.once('project/large', async (path) => {
      await run(node('write-file.js', path, this.sizes.mebibytes));
      linkSync(path, join(this.plain, 'large'));
    });
  }

  tree(count, bytes) {
    return this.once(`tree-${count}-${bytes}`, (path) => run(node('many-files.js', path, count, 100, bytes)));
  }
}
