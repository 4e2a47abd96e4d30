import { existsSync } from 'node:fs';
import { join, relative } from 'node:path';
import { remedy, SluiceError } from '../../../base/errors.js';
import { isWithin } from '../../../base/paths.js';
import { MOUNT_NFS, portsMounted } from '../../../platform/nfs-client.js';
import { probe } from '../../../platform/programs.js';
import type { Engine, Prepared } from '../engine.js';
import type { Finding } from '../finding.js';
import type { SandboxSpec } from '../spec.js';
import { SANDBOX_EXEC, startSeatbelt } from './process.js';
import { profileOptions } from './profile.js';
import { seatbeltStage } from './stage.js';

const NOT_NESTED = 'Start Sluice outside any other sandbox: macOS allows no sandbox within one.';

export const seatbeltEngine: Engine = { canOverlay: async () => false, prepare };

export const seatbeltFailure = (): SluiceError =>
  new SluiceError(
    'no-sandbox',
    'The sandbox could not start, so the command was not run. sandbox-exec gave its reason on standard error.',
    NOT_NESTED,
    remedy('See what this machine lacks', 'doctor'),
  );

async function prepare(spec: SandboxSpec): Promise<Prepared> {
  const { view, variables } = spec;
  const [{ root }, { network }] = [spec.reach, spec.confines];
  const stage = await seatbeltStage(spec);
  const misled = spec.command.find((word) => isWithin(word, root));
  return {
    warning:
      misled &&
      `On macOS the workspace is not at ${root} but at $WORKSPACE_ROOT. From there, use ${relative(root, misled) || '.'}`,
    start() {
      return startSeatbelt({
        options: profileOptions({
          ...stage,
          network: network.kind === 'host' ? { allBut: [...portsMounted] } : { only: network.ports[0] },
        }),
        cwd: join(view.mountpoint, relative(root, spec.cwd)),
        command: stage.command,
        env: {
          ...(stage.inheritsEnv && spec.inheritedEnv),
          ...stage.env,
          ...network.env,
          ...variables,
          AGENTFS_SANDBOX: 'macos-sandbox',
        },
        stdio: spec.stdio,
      });
    },
  };
}

export async function diagnoseSeatbelt(): Promise<Finding[]> {
  const options = profileOptions({ readable: ['/'], writable: [], hidden: [], network: { allBut: [] } });
  const { ok, output } = await probe(SANDBOX_EXEC, [...options, '--', '/usr/bin/true']);
  const canMount = existsSync(MOUNT_NFS);
  // A failure's message would repeat the whole profile.
  const complaint = output.startsWith('Command failed') ? 'sandbox-exec failed' : output;
  return [
    {
      name: 'NFS',
      ok: canMount,
      detail: `${MOUNT_NFS} is ${canMount ? 'there' : 'missing'}`,
      cures: canMount ? [] : ['It is part of macOS. Without it, the SDK, MCP and the gateway still work.'],
    },
    { name: 'Seatbelt', ok, detail: ok ? 'a sandbox starts' : complaint, cures: ok ? [] : [NOT_NESTED] },
  ];
}
