import { existsSync, lstatSync, readlinkSync, realpathSync } from 'node:fs';
import { basename, dirname, isAbsolute, join } from 'node:path';
import { SluiceError } from '../../../base/errors.js';
import { isWithin, MAX_LINKS_FOLLOWED, pathParts } from '../../../base/paths.js';
import { headOf, interpretersOf, isProgram, placesOnPath, probe } from '../../../platform/programs.js';
import type { Mount } from '../spec.js';

const MAX_INTERPRETERS = 4;
const CODE = ['bin', 'lib', 'lib64', 'libexec', 'pyvenv.cfg'];
/** The rest of its `etc` may hold credentials. */
const DATA = ['include', 'share', 'ssl', 'fonts', 'etc/fonts'];

/** The files outside the system's directories that a program needs in order to start. */
export class Installation {
  readonly mounts: Mount[] = [];
  /** Directories for the front of the PATH. */
  readonly searchPath: string[] = [];

  constructor(
    private readonly hostPath: string,
    /** Real paths of directories that must not be shown as a whole. */
    private readonly personal: readonly string[],
  ) {}

  /** Adds a program and its interpreters. Resolves to what to call it inside. */
  async add(name: string, depth = 0): Promise<string> {
    const found = name.includes('/') ? (isAbsolute(name) && isProgram(name) ? name : undefined) : this.#search(name);
    if (found === undefined || depth > MAX_INTERPRETERS) return name;
    const program = await this.#behindShim(found);
    this.searchPath.push(dirname(program));
    const real = this.#follow(program, (file) => this.#addAround(file));
    for (const interpreter of interpretersOf(real)) await this.add(interpreter, depth + 1);
    if (!name.includes('/')) return name;
    // The way there may lead through a directory that the sandbox lacks.
    return program.includes('/../') ? join(realpathSync.native(dirname(program)), basename(program)) : program;
  }

  #search(name: string): string | undefined {
    return placesOnPath(name, this.hostPath).find(isProgram);
  }

  /** pyenv, rbenv, asdf and their like choose a version by the current directory, which the sandbox can't see. */
  async #behindShim(program: string): Promise<string> {
    if (basename(dirname(program)) !== 'shims') return program;
    const root = dirname(dirname(program));
    const name = basename(root).replace(/^\./, '');
    const manager = [join(root, 'bin', name), this.#search(name)].find((path) => path && isProgram(path));
    if (manager === undefined) return program;
    // As the shim would, since it need not lie in this user's home.
    const env = { ...process.env, [`${name.toUpperCase()}_ROOT`]: root };
    const { ok, output } = await probe(manager, ['which', basename(program)], { cwd: process.cwd(), env });
    if (ok && isAbsolute(output) && isProgram(output)) return output;
    const cause = `${name} could not say where ${basename(program)} is: ${output.split('\n')[0]}`;
    throw new SluiceError('bad-command', cause, 'Choose a version that has it, or give its full path.');
  }

  /** Repeats the links on the way to `path`, and visits each name that the file itself goes by. Returns the last. */
  #follow(path: string, visit: (file: string) => void): string {
    const left = pathParts(path);
    let reached = '/';
    for (let links = 0; left.length > 0 && links <= MAX_LINKS_FOLLOWED; ) {
      const at = join(reached, left.shift() as string);
      if (left.length === 0) visit(at);
      if (!lstatSync(at, { throwIfNoEntry: false })?.isSymbolicLink()) {
        reached = at;
        continue;
      }
      links++;
      const target = readlinkSync(at);
      this.mounts.push({ kind: 'link', at, target });
      left.unshift(...pathParts(target));
      if (isAbsolute(target)) reached = '/';
    }
    return reached;
  }

  #addAround(file: string): void {
    this.#show(file);
    const packages = /^.*?\/node_modules(?=\/)/.exec(file)?.[0];
    if (packages) this.#show(packages);
    if (!/^s?bin$/.test(basename(dirname(file)))) return;
    const prefix = dirname(dirname(file));
    const settings = join(prefix, 'pyvenv.cfg');
    const isVenv = existsSync(settings);
    if (!isVenv && this.#holdsPersonal(prefix)) return;
    // ~/.local/share holds keyrings and the data of every program.
    const parts = basename(prefix) === '.local' ? CODE : [...CODE, ...DATA];
    for (const part of parts) this.#show(join(prefix, part));
    // A venv made with --copies has no link to the Python that it comes from.
    const home = isVenv ? /^home *= *(\/.*)$/m.exec(headOf(settings))?.[1] : undefined;
    if (home === undefined || this.mounts.some(({ at }) => isWithin(at, home))) return;
    this.#follow(join(home, 'python3'), (python) => this.#addAround(python));
  }

  #show(at: string): void {
    const stat = lstatSync(at, { throwIfNoEntry: false });
    if (!stat || this.#holdsPersonal(at)) return;
    this.mounts.push(
      stat.isSymbolicLink() ? { kind: 'link', at, target: readlinkSync(at) } : { kind: 'read-only', at, source: at },
    );
  }

  #holdsPersonal(directory: string): boolean {
    return this.personal.some((path) => isWithin(path, directory));
  }
}
