// The installations behind the PATH, for tools that no profile describes.

import { existsSync, lstatSync, readlinkSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import { isWithin, MAX_LINKS_FOLLOWED } from '../../base/paths.js';
import { entriesOf, readSmallFile } from '../../platform/files.js';
import { interpretersOf, isProgram, placesOnPath } from '../../platform/programs.js';
import { realPath } from '../../platform/real-path.js';
import { isSystem } from '../sandbox/system.js';
import { expand } from './places.js';
import type { SharedPaths } from './shared-paths.js';

const OWNER = 'your PATH';
const PROGRAM_DIRECTORY = /^(s?bin|condabin|shims)$/;
/** Each shows that a directory is an installation as a whole: conda, a venv, a JDK, Go, Node, Rust, Homebrew, Maven. */
const MARKERS = 'conda-meta pyvenv.cfg lib/jvm.cfg pkg/tool include/node lib/rustlib Cellar bin/m2.conf'.split(' ');
const CODE = ['lib', 'lib64', 'libexec'];
/** Under WSL, the PATH has Windows' own directories. */
const WINDOWS_DRIVE = /^\/mnt\/[a-z]\//;
const MAX_INTERPRETERS = 4;

export class Programs {
  /** The directories of the installations that were found. */
  readonly prefixes = new Set<string>();

  constructor(
    private readonly paths: SharedPaths,
    private readonly searchPath: string,
  ) {}

  /** Links in the project are never followed, since an agent may have written them. */
  addSearchPath(): void {
    for (const directory of new Set(this.searchPath.split(':'))) {
      const real = isAbsolute(directory) && !WINDOWS_DRIVE.test(directory) && realPath(directory);
      if (!real || this.paths.isTaken(real)) continue;
      const isKnown = this.paths.isShown(real);
      if (!this.paths.show(resolve(directory), 'toolchain', OWNER)) continue;
      const isWhole = this.#addAround(real);
      // The system's own packages link nowhere else, and neither does a whole installation.
      if (isSystem(real) ? !real.startsWith('/usr/local/') : isWhole || (isKnown && basename(real) === 'shims'))
        continue;
      for (const entry of entriesOf(real)) if (entry.isSymbolicLink()) this.#follow(join(real, entry.name));
    }
  }

  /** Adds the program that a command line starts with, wherever it is, and its interpreters. */
  addProgram(name: string, cwd: string, depth = 0): void {
    const found = name.includes('/') ? resolve(cwd, name) : placesOnPath(name, this.searchPath).find(isProgram);
    const real = found !== undefined && depth <= MAX_INTERPRETERS && isProgram(found) && this.#follow(found);
    if (real) for (const interpreter of interpretersOf(real)) this.addProgram(interpreter, cwd, depth + 1);
  }

  /** The Python that a venv in the project was made from. An agent may have written the venv, so nothing else counts. */
  addPythonOf(venv: string): void {
    const bin = /^home *= *(\/.*?)\r?$/m.exec(readSmallFile(join(venv, 'pyvenv.cfg')) ?? '')?.[1];
    const isPython = bin !== undefined && expand(join(bin, '../lib/*/os.py')).some((path) => existsSync(path));
    if (isPython)
      for (const name of ['', '../lib']) this.paths.show(resolve(bin, name), 'toolchain', "the project's venv");
    if (isPython) this.#follow(join(bin, 'python3'));
  }

  /** Shows each name that a program goes by, with what lies around it. Returns the last. */
  #follow(program: string): string | undefined {
    let path = program;
    for (let links = 0; links < MAX_LINKS_FOLLOWED; links++) {
      const directory = realPath(dirname(path));
      if (directory === undefined || this.paths.isTaken(directory)) return undefined;
      const file = join(directory, basename(path));
      const stat = lstatSync(file, { throwIfNoEntry: false });
      if (!stat) return undefined;
      if (path !== file) this.paths.links.set(this.paths.inSandbox(path), file);
      const packages = /^.*?\/node_modules(?=\/)/.exec(file)?.[0];
      if (packages) this.paths.show(packages, 'toolchain', OWNER);
      else this.#addAround(directory);
      if (!stat.isSymbolicLink()) return isProgram(file) ? this.paths.show(file, 'read-only', OWNER) : undefined;
      path = resolve(directory, readlinkSync(file));
      this.paths.links.set(file, path);
    }
    return undefined;
  }

  /** For a directory of programs, what they load. Returns whether it is part of a whole installation. */
  #addAround(directory: string): boolean {
    const prefix = dirname(directory);
    const { paths, prefixes } = this;
    if (!PROGRAM_DIRECTORY.test(basename(directory)) || paths.holdsPersonal(prefix)) return false;
    if (prefixes.has(prefix)) return true;
    const isWhole = basename(directory) === 'shims' || MARKERS.some((name) => existsSync(join(prefix, name)));
    // Anything else may be somebody's project, with a bin/ of its own.
    const parts = isWhole && !existsSync(join(prefix, '.env')) ? [''] : [basename(directory), ...CODE];
    for (const part of parts) paths.show(join(prefix, part), 'toolchain', OWNER);
    if (!isWhole) return false;
    prefixes.add(prefix);
    const python = join(prefix, 'bin/python');
    if (!isWithin(realPath(python) ?? prefix, prefix)) this.#follow(python);
    return true;
  }
}
