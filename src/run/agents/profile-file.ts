// Reads a profile that a person has written. Import it only if there is one: the schema library takes long to load.
import * as z from 'zod/mini';
import { SluiceError } from '../../base/errors.js';
import { readDocument } from '../../workspace/policy/document.js';
import { describeMisfit, placesIn } from '../../workspace/policy/input.js';
import { expected, list, object, word } from '../../workspace/policy/schema.js';
import { PROVIDERS } from '../models/providers.js';
import { type AgentProfile, HOOK_KINDS } from './profiles.js';

const MAX_ENTRIES = 100;
const KIND = { code: 'bad-profile', name: "agent's profile", holds: 'profile', mayBePipe: false };

const PLACE = expected('a path that starts with ~/, / or $VARIABLE');
const place = z.string(PLACE).check(z.regex(/^\(?(~\/.|\/.|\$\w)[^\0]*$/, PLACE));
const places = list(place, MAX_ENTRIES);
const words = list(z.string(expected('a string')).check(z.regex(/^[^\0]+$/, expected('a word'))), MAX_ENTRIES);

const PROFILE = object({
  commands: words,
  resume: words,
  provider: z.optional(word(PROVIDERS.map(({ name }) => name))),
  state: places,
  settings: places,
  extensions: places,
  logins: places,
  variables: words,
  hooks: z.optional(object({ file: place, events: z.record(z.string(), word(HOOK_KINDS), expected('an object')) })),
});

/** Its lists add to those of `base`, and its other keys replace them. */
export function readProfile(file: string, base: AgentProfile): AgentProfile {
  const document = readDocument(file, KIND);
  const { data: written, error } = PROFILE.safeParse(document.value);
  if (error) throw new SluiceError(KIND.code, describeMisfit(error, placesIn(document)));
  const joined = <T>(first: readonly T[] = [], second: readonly T[] = []): T[] => [...new Set([...first, ...second])];
  return {
    ...base,
    resume: written.resume ?? base.resume,
    resumeSession: written.resume ? undefined : base.resumeSession,
    provider: written.provider ?? base.provider,
    hooks: written.hooks ?? base.hooks,
    commands: joined(base.commands, written.commands),
    state: joined(base.state, written.state),
    settings: joined(base.settings, written.settings),
    extensions: joined(base.extensions, written.extensions),
    logins: joined(base.logins, written.logins),
    variables: joined(base.variables, written.variables),
  };
}
