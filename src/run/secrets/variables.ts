import { KEY_VARIABLES } from '../../workspace/key.js';
import { whySecret, withoutUserInfo } from './marks.js';

/** Without its registry, a package manager would fall back on the public one, and install a stranger's package. */
const REGISTRY = /^(pip|uv|npm_config|yarn|bun|corepack|conda|poetry|cargo)_.*(index|registry|url|channel)|^GOPROXY$/i;
const GIT_SETTING = /^GIT_CONFIG_(COUNT|(KEY|VALUE)_\d+)$/;

export interface SortedVariables {
  readonly passed: Record<string, string>;
  /** By name, why each is withheld, wholly or in part. */
  readonly withheld: Map<string, string>;
}

/** Sorts the person's variables into those that a command gets and those that it doesn't. `given` are set anyway. */
export function sortVariables(env: NodeJS.ProcessEnv, given: ReadonlySet<string>): SortedVariables {
  const passed: Record<string, string> = {};
  const withheld = new Map<string, string>();
  for (const [name, value = ''] of Object.entries(env)) {
    // Git's come in numbered pairs, which are sorted with its other settings.
    if (given.has(name) || KEY_VARIABLES.includes(name) || GIT_SETTING.test(name)) continue;
    const why = whySecret(name, value);
    if (why === undefined) passed[name] = value;
    else if (REGISTRY.test(name) && !whySecret(name, withoutUserInfo(value))) {
      passed[name] = withoutUserInfo(value);
      withheld.set(name, 'its URL arrives without the name and password');
    } else withheld.set(name, why);
  }
  return { passed, withheld };
}
