// The shape of a settings file. `settings.schema.json` is made from it.
import * as z from 'zod/mini';
import { expected, list, MAX_PATH_LENGTH, object, quantity, word } from '../../workspace/policy/schema.js';

const MAX_ENTRIES = 1000;
const MAX_PORT = 65_535;

const text = (what: string) =>
  z
    .string(expected(what))
    .check(
      z.regex(/^[^\0]+$/, expected(what)),
      z.maxLength(MAX_PATH_LENGTH, `is longer than ${MAX_PATH_LENGTH} characters`),
    );
const path = text('a path').check(z.regex(/^(?!~[^/])/, 'can start with ~ only as ~/, for your own home directory'));
const flag = z.optional(z.boolean(expected('true or false')));

const WHOLE = expected('a whole number above 0');
const POSITIVE = expected('a number above 0');
const whole = z.optional(z.int(WHOLE).check(z.gt(0, WHOLE)));

const PORT = expected(`a port from 1 to ${MAX_PORT}, or "HOST_PORT:PORT"`);
const port = z
  .union(
    [z.int(PORT).check(z.gte(1, PORT), z.lte(MAX_PORT, PORT)), z.string().check(z.regex(/^(\d+:)?\d+$/, PORT))],
    PORT,
  )
  .check(
    z.refine(
      (ports) =>
        String(ports)
          .split(':')
          .every((each) => Number(each) >= 1 && Number(each) <= MAX_PORT),
      PORT,
    ),
  );

const VALUE = expected('a string, or true to pass your own variable on');
const value = z.union([z.string().check(z.regex(/^[^\0]*$/, 'holds a NUL character')), z.literal(true)], VALUE);

const described = <Type extends z.ZodMiniType>(description: string, type: Type): Type =>
  type.check(z.describe(description));

/** With the schema of a policy that is written in place. */
export const settingsWith = <Policy extends z.ZodMiniType>(policy: Policy) =>
  object({
    $schema: z.optional(z.string(expected('a string'))),
    allow: described('Paths outside the project that the command may really write.', list(path, MAX_ENTRIES)),
    read: described('Paths outside the project that the command may read.', list(path, MAX_ENTRIES)),
    net: described(
      "proxy reaches outside hosts and logs each connection. host is this machine's own network.",
      z.optional(word(['proxy', 'host', 'none'])),
    ),
    allowHosts: described(
      'The only hosts that the command can reach. With "net": "proxy", outside hosts stay open too.',
      list(text('a host'), MAX_ENTRIES),
    ),
    publish: described(`Ports to show on the host's loopback: PORT or "HOST_PORT:PORT".`, list(port, MAX_ENTRIES)),
    env: described(
      'Variables to set. A value of true passes your own on.',
      z.optional(z.record(z.string(), value, expected('an object, such as {"CI": "1"}'))),
    ),
    defaultAllows: described("False leaves tool caches and agents' settings read-only.", flag),
    memory: described('A limit in bytes, or a size such as "2GiB".', quantity),
    cpus: described('A limit on processor use, such as 1.5.', z.optional(z.number(POSITIVE).check(z.gt(0, POSITIVE)))),
    pids: described('A limit on processes and threads.', whole),
    timeoutMs: described('Ends the command after this many milliseconds.', whole),
    mode: described(
      'direct needs no FUSE, but enforces no policy and logs no reads.',
      z.optional(word(['fuse', 'direct'])),
    ),
    agent: described('Whose run it is, in the audit log.', z.optional(text('a name'))),
    follow: described('Shows the live project instead of pinning it.', flag),
    update: described("False keeps a run from merging the project's newer state in.", flag),
    policy: described(
      'Rules and quotas for a workspace that has none: a policy, or the path of its file.',
      z.optional(z.union([path, policy], expected('a policy, or the path of its file'))),
    ),
  });

/** Its policy is checked apart, since a union's error would not say where in the policy the mistake is. */
export const SETTINGS_IN_FILE = settingsWith(z.looseObject({}));
