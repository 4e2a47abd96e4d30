import { HomeLayer } from '../../home/layer.js';
import type { Reach } from '../reach.js';
import type { RunSpec } from '../spec.js';
import { machine } from './layout.js';
import type { Stage } from './stage.js';

/** The whole machine, read-only, with throwaway layers in the home directory. */
export async function projectStage(spec: RunSpec, reach: Reach, scratch: string, bwrap: string): Promise<Stage> {
  const home = new HomeLayer(spec, reach, scratch);
  try {
    if (spec.defaultAllows) await home.build(bwrap);
    return {
      mounts: [...machine(), ...home.mounts],
      command: spec.command,
      env: { TMPDIR: '/tmp', ...spec.env },
      inheritsEnv: true,
      keep: () => home.writeBack(),
      close: () => home.close(),
    };
  } catch (error) {
    await home.close();
    throw error;
  }
}
