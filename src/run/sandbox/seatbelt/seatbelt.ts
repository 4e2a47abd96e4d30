import { existsSync } from 'node:fs';
import { join, relative } from 'node:path';
import { remedy, SluiceError } from '../../../base/errors.js';
import { isWithin } from '../../../base/paths.js';
import { MOUNT_NFS } from '../../../platform/nfs-client.js';
import { probe } from '../../../platform/programs.js';
import type { Engine, Prepared } from '../engine.js';
import type { Finding } from '../finding.js';
import type { SandboxSpec } from '../spec.js';
import { clientVariables } from './clients.js';
import { networkGrant } from './loopback.js';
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
  const temporary = join(view.scratch, 'tmp');
  const [stage, { grant, warning }] = await Promise.all([seatbeltStage(spec, temporary), networkGrant(network)]);
  const env = {
    ...stage.env,
    ...clientVariables(stage.env, network.env.https_proxy, temporary),
    ...network.env,
    ...variables,
    AGENTFS_SANDBOX: 'macos-sandbox',
  };
  const misled = spec.command.find((word) => isWithin(word, root));
  const moved =
    misled &&
    `On macOS the workspace is not at ${root} but at $WORKSPACE_ROOT. From there, use ${relative(root, misled) || '.'}`;
  return {
    warning: [moved, warning, ...stage.warnings].filter(Boolean).join('\n'),
    start() {
      return startSeatbelt({
        options: profileOptions(stage.files, grant),
        cwd: join(view.mountpoint, relative(root, spec.cwd)),
        command: stage.command,
        env,
        stdio: spec.stdio,
      });
    },
  };
}

export async function diagnoseSeatbelt(): Promise<Finding[]> {
  const options = profileOptions(
    { readable: ['/'], writable: [], hidden: [], links: [] },
    { kind: 'loopback', closed: [] },
  );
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
