// Seatbelt only allows and denies, and can't put anything in another's place. So each mount stays where its source is.
import { readlinkSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { hashName } from '../../../base/names.js';
import { isWithin, MAX_LINKS_FOLLOWED } from '../../../base/paths.js';
import type { Mount, SandboxSpec, ViewSpec } from '../spec.js';

/** Translates from the tree that a command would see on Linux to where those files are on the host. */
export class Places {
  /** The deepest first. */
  readonly mounts: readonly Mount[];
  /** This run serves the workspace, so it ends after those that join it. */
  readonly isServer: boolean;

  constructor({ home, reach, view }: SandboxSpec) {
    this.isServer = isWithin(view.mountpoint, view.scratch);
    const named = [...reach.allowed, ...reach.readable];
    const shared = home.map((mount): Mount => {
      if (mount.kind !== 'writable') return mount;
      // What is named must be reached for real, and no link can be set into a layer's place for it.
      if (named.some((path) => isWithin(path, mount.at))) return { kind: 'read-only', at: mount.at, source: mount.at };
      return { ...mount, source: commonLayer(mount.at, mount.source, view, this.isServer) };
    });
    const all: Mount[] = [
      { kind: 'view', at: reach.root, source: view.mountpoint },
      ...shared,
      ...reach.allowed.map((at): Mount => ({ kind: 'writable', at, source: at })),
      ...reach.readable.map((at): Mount => ({ kind: 'read-only', at, source: at })),
    ];
    this.mounts = all
      .filter((mount) => all.find(({ at }) => at === mount.at) === mount)
      .sort((a, b) => b.at.length - a.at.length);
  }

  mountOf(path: string): Mount | undefined {
    return this.mounts.find(({ at }) => isWithin(path, at));
  }

  onHost(path: string, links = 0): string {
    const mount = this.mountOf(path);
    if (!mount || links > MAX_LINKS_FOLLOWED) return path;
    const rest = path.slice(mount.at.length);
    if (mount.kind === 'link') return this.onHost(mount.target + rest, links + 1);
    return 'source' in mount ? mount.source + rest : path;
  }

  /** Each value may be a path, or a list of them. */
  inVariables(env: NodeJS.ProcessEnv): Record<string, string> {
    const moved = (value: string): string => value.replace(/(?<=^|:)\/[^:]*/g, (path) => this.onHost(path));
    return Object.fromEntries(
      Object.entries(env).flatMap(([name, value]) => (value === undefined ? [] : [[name, moved(value)]])),
    );
  }
}

/** Runs share the links in their home, so one that joins uses the server's layer, which is noted beside the mount. */
function commonLayer(at: string, own: string, view: ViewSpec, isServer: boolean): string {
  const note = join(dirname(view.mountpoint), `cache-${hashName(at).toString(36)}`);
  try {
    if (isServer) symlinkSync(own, note);
    return readlinkSync(note);
  } catch {
    return own;
  }
}
