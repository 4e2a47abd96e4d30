import { writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { basename, join } from 'node:path';
import { readSmallFile } from '../../platform/files.js';
import { realPath } from '../../platform/real-path.js';
import type { Mount } from '../sandbox/spec.js';
import type { NetworkKind } from './choice.js';

/** The files by which names are resolved. On many systems they are links to a place that the sandbox doesn't show. */
export function nameMounts(kind: NetworkKind, scratch: string, isHostNameAllowed: boolean): Mount[] {
  const mount = (path: string, text: string | undefined): Mount[] => {
    const [at, source] = [realPath(path), join(scratch, basename(path))];
    if (at === undefined) return [];
    if (text !== undefined) writeFileSync(source, text);
    return [{ kind: 'read-only', at, source: text === undefined ? at : source }];
  };
  const isOwn = kind !== 'host';
  return [
    ...mount('/etc/resolv.conf', isOwn ? 'nameserver 127.0.0.1\n' : undefined),
    ...mount('/etc/hosts', isOwn && !isHostNameAllowed ? hostsInSandbox() : undefined),
  ];
}

/** A program that serves on the machine's name must get an address that the sandbox has. */
function hostsInSandbox(): string {
  const isOwnLine = (line: string): boolean => !/^(127\.|::1\s)/.test(line) && line.split(/\s+/).includes(hostname());
  const others = (readSmallFile('/etc/hosts') ?? '').split('\n').filter((line) => !isOwnLine(line));
  return `${others.join('\n')}\n127.0.0.1 ${hostname()}\n`;
}
