import { realPath } from '../../platform/real-path.js';
import { PROJECT_SETTINGS } from '../../workspace/catalog/project-root.js';
import type { LocalWorkspace } from '../../workspace/local.js';
import { storeFirstPolicy } from '../../workspace/policy/options.js';
import type { RunOptions } from '../options.js';
import { type Defaults, type FileKey, readDefaults } from './defaults.js';
import { describeSettings } from './describe.js';
import { decides, keysOf, PATH_KEYS, pick, type Settings, stack } from './layers.js';
import { NO_MEMORY, recall } from './remembered.js';
import { withoutWidening } from './widening.js';

type Notice = (text: string) => void;

/** A channel has no project, and starts from nothing of the person's. */
const CHANNEL_DEFAULTS: Defaults = { options: { net: 'none' }, policy: undefined, untrusted: [], sources: [] };

/** Fills in what a run was not given: from what its workspace remembers, then the project's file, then the person's. */
export async function withSettings(local: LocalWorkspace, given: RunOptions): Promise<RunOptions> {
  const { onNotice: notice = () => {} } = given;
  const { isChannel } = local;
  const defaults = isChannel ? CHANNEL_DEFAULTS : await readDefaults(local.base);
  const { own, foreign } = given.reset ? NO_MEMORY : await recall(local);
  const { kept, widening } = withoutWidening(foreign, defaults.options);
  const remembered = stack(own, kept as Settings);
  const isPolicyNew = defaults.policy !== undefined && (await storeFirstPolicy(local, defaults.policy));

  const layers = [
    { label: 'Remembered', options: remembered, policy: undefined },
    ...defaults.sources.map(({ name, ...source }) => ({ label: `From ${name}`, ...source })),
  ];
  // On the host's network a port needs no publishing.
  const isOnHost = stack<Settings>(given, remembered, defaults.options).net === 'host';
  let settings = stack<Settings>(given);
  const sentences: string[] = [];
  for (const { label, options, policy } of layers) {
    const open = keysOf(options).filter((key) => !decides(settings, key) && !(isOnHost && key === 'publish'));
    const taken = withUsablePaths(pick(options, open), options === remembered, notice);
    const words = describeSettings(taken, isChannel);
    if (isPolicyNew && policy === defaults.policy) words.push('policy');
    if (words.length > 0) sentences.push(`${label}: ${words.join('; ')}.`);
    settings = stack(settings, taken);
  }
  if (sentences.length > 0) notice(sentences.join(' '));

  const unasked = missed(widening, stack<Settings>(given, own));
  if (unasked) notice(`Left out ${unasked}, which this workspace remembers from elsewhere. Give the flags again.`);
  const untrusted = missed(defaults.untrusted, stack<Settings>(given, remembered));
  if (untrusted) notice(`Left out ${untrusted} of ${PROJECT_SETTINGS}, until you run: sluice trust`);
  return { ...given, ...settings };
}

/** Those of the keys that would have counted, since no layer above decides them. */
const missed = (keys: readonly FileKey[], above: Settings): string =>
  keys.filter((key) => key === 'policy' || !decides(above, key)).join(', ');

/** A remembered path was real when it was stored. A link there now may be an earlier command's work. */
function withUsablePaths(settings: Settings, mustBeReal: boolean, notice: Notice): Settings {
  const lists = PATH_KEYS.flatMap((key) => {
    const usable = settings[key]?.filter((path) => {
      const real = realPath(path);
      const fault = real === undefined ? 'does not exist' : mustBeReal && real !== path && `now leads to ${real}`;
      if (fault) notice(`Skipped ${key} ${path}, which ${fault}.`);
      return !fault;
    });
    return usable ? [[key, usable]] : [];
  });
  return { ...settings, ...Object.fromEntries(lists) };
}
