import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { serveNfs } from '../../src/mount/nfs/serve.js';
import { Workspace } from '../../src/sdk/node/workspace.js';
import { LocalWorkspace } from '../../src/workspace/local.js';
import { connectNfs } from './nfs-client.js';
import { collect, temporaryDirectory } from './temporary.js';

/** A workspace served by this process, with a client that has mounted it. Without `files` it has no project. */
export async function servedWorkspace({ files, serving = {}, ...accessConfig } = {}) {
  const directory = temporaryDirectory();
  vi.stubEnv('SLUICE_HOME', join(directory, 'home'));
  const [path, base] = [join(directory, 'w.db'), files && join(directory, 'project')];
  if (base) mkdirSync(base);
  for (const [name, text] of Object.entries(files ?? {})) {
    mkdirSync(dirname(join(base, name)), { recursive: true });
    writeFileSync(join(base, name), text);
  }
  const served = {
    path,
    base,
    faults: [],
    /** On a connection of its own, as another process would have. */
    owner: await Workspace.open({ path, base, ...accessConfig }),
    async start(options = serving) {
      served.local = await LocalWorkspace.open({ path });
      await served.local.prepareForAgents();
      served.server = await serveNfs(served.local, { onFault: (error) => served.faults.push(error), ...options });
      served.nfs = await connectNfs(served.server.port);
      return served.nfs;
    },
    async stop() {
      await served.server.close();
      await served.local.close();
    },
    restart: (options) => served.stop().then(() => served.start(options)),
    /** `outcome op path`, for each event so far. */
    async log() {
      await served.local.store.transactor.commit().catch(() => {});
      const events = await collect(served.owner.events());
      return events.filter(({ agent }) => agent).map(({ op, path, outcome }) => `${outcome} ${op} ${path}`);
    },
  };
  await served.start();
  onTestFinished(() => served.stop().finally(() => served.owner.close()));
  served.root = await served.nfs.mount(serving.exportPath);
  return served;
}

export const failure = (call) =>
  call.then(
    () => 'OK',
    (error) => error.code ?? error.message,
  );
