import type { GateOptions } from '../fs/gate/gate.js';
import { Layers, type Projects } from '../fs/overlay/layers.js';
import { Overlay } from '../fs/overlay/overlay.js';
import type { Store } from '../fs/store/store.js';
import type { Caller } from '../fs/vfs.js';
import { Core } from './core.js';

export interface Assembly {
  readonly store: Store;
  readonly core: Core;
  readonly layers: Layers | undefined;
}

/** Puts the gate on a store, with the overlay between them if there is a project. */
export function assemble(
  store: Store,
  owner: Caller,
  projects: Projects | undefined,
  options: GateOptions = {},
): Assembly {
  if (!projects) return { store, layers: undefined, core: new Core(store, owner, options) };
  const layers = new Layers(store, projects);
  const core = new Core(store, owner, options, {
    vfs: new Overlay(layers),
    get reportsAllChanges(): boolean {
      return layers.watcher.isComplete;
    },
    watch: (listener) => layers.watcher.subscribe(listener),
    forget: (ino) => layers.nodes.forget(ino),
  });
  return { store, layers, core };
}
