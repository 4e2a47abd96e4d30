import { isDirectory, isFile, S_IFREG } from '../../mode.js';
import type { HostLinks, ReadLimits } from '../../policy/host-links.js';
import type { Awaitable } from '../../store/transactions/driver.js';
import type { Attr, Ino } from '../../vfs.js';
import type { HostStat, Project } from '../project.js';
import type { ProjectNodes } from '../project-nodes.js';
import { HostSearch } from './host-search.js';
import { inodeOf, NamesByInode } from './names-by-inode.js';

interface Layers {
  readonly project: Project;
  readonly host: Project;
  readonly nodes: ProjectNodes;
  stored(ino: Ino): Awaitable<Attr | undefined>;
}

/** Finds the other names of a project's file: those that the host has now, and those that a pin or a frozen copy kept. */
export class ProjectLinks implements HostLinks {
  private readonly onHost = new WeakMap<ReadLimits, HostSearch>();
  private readonly recorded = new WeakMap<ReadLimits, { project: Project; names: NamesByInode }>();

  constructor(private readonly layers: Layers) {}

  twinsAt(path: string, limits: ReadLimits): string[] {
    const { project, host } = this.layers;
    const stat = project.stat(path);
    // An empty file gives nothing away, and a package store links all of them to one.
    if (!stat || !isFile(stat) || stat.raw.nlink < 2n || stat.size === 0) return [];
    const current = project === host ? stat : project.kind === 'pinned' ? host.stat(path) : undefined;
    const onHost = current && inodeOf(current) === inodeOf(stat) ? this.search(limits).namesOf(current) : [];
    const names = new Set([...onHost, ...this.recordedNames(stat, limits)]);
    names.delete(path);
    return [...names];
  }

  async twinsOf(ino: Ino, limits: ReadLimits): Promise<string[]> {
    const node = this.layers.nodes.get(ino);
    return node?.type !== S_IFREG || (await this.layers.stored(ino)) ? [] : this.twinsAt(node.path, limits);
  }

  hasDirectory(path: string): boolean {
    return isDirectory(this.layers.project.stat(path));
  }

  private search(limits: ReadLimits): HostSearch {
    const search = this.onHost.get(limits) ?? new HostSearch(this.layers.host, limits);
    this.onHost.set(limits, search);
    return search;
  }

  private recordedNames(stat: HostStat, limits: ReadLimits): readonly string[] {
    const { project } = this.layers;
    let known = this.recorded.get(limits);
    if (known?.project !== project) {
      known = { project, names: new NamesByInode() };
      for (const path of project.recordedPaths()) {
        const file = limits.mayLimit(path) ? project.stat(path) : undefined;
        if (file && isFile(file)) known.names.add([path, inodeOf(file)]);
      }
      this.recorded.set(limits, known);
    }
    return known.names.of(stat);
  }
}
