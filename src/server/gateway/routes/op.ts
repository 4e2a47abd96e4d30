import { z } from '@hono/zod-openapi';
import { COPYFILE_EXCL } from '../../../fs/mode.js';
import { Filesystem } from '../../../fs/paths/filesystem.js';
import { type Api, CHANGE_HEADERS, WORKSPACE } from '../api.js';
import { crossesExchange, within } from '../call.js';
import { typeName } from '../openapi.js';
import { checkConditions, STAT, statOf } from './file-stats.js';

const path = z.string();
const yes = z.boolean().optional();
const mode = z.int().min(0).max(0o7777);
const op = <const Name extends string, Shape extends z.ZodRawShape>(name: Name, shape: Shape) =>
  z.strictObject({ op: z.literal(name), path, ...shape }).openapi(typeName(name, 'Op'));

const OP = z
  .discriminatedUnion('op', [
    op('mkdir', { recursive: yes, mode: mode.optional() }),
    op('rmdir', {}),
    op('rename', { to: path, overwrite: yes }),
    op('symlink', { target: z.string() }),
    op('link', { target: path.describe('The file that exists') }),
    op('copy', {
      to: path,
      recursive: yes,
      overwrite: yes,
      exclusive: yes.describe('If given, copies as copyFile, not cp'),
    }),
    op('chmod', { mode }),
    op('utimes', { atimeMs: z.number().optional(), mtimeMs: z.number() }),
    op('truncate', { size: z.int().min(0) }),
    op('edit', { oldText: z.string(), newText: z.string(), all: yes }),
  ])
  .openapi('TreeChange');

function perform(fs: Filesystem, wanted: z.infer<typeof OP>, path: string, other: string): Promise<unknown> {
  switch (wanted.op) {
    case 'mkdir':
      return fs.mkdir(path, wanted);
    case 'rmdir':
      return fs.rmdir(path);
    case 'rename':
      return fs.rename(path, other, wanted);
    case 'symlink':
      return fs.symlink(wanted.target, path);
    case 'link':
      return fs.link(other, path);
    case 'copy':
      return wanted.exclusive === undefined || wanted.recursive || wanted.overwrite === false
        ? fs.cp(path, other, { recursive: wanted.recursive, force: wanted.overwrite })
        : fs.copyFile(path, other, wanted.exclusive ? COPYFILE_EXCL : 0);
    case 'chmod':
      return fs.chmod(path, wanted.mode);
    case 'utimes':
      return fs.utimes(path, new Date(wanted.atimeMs ?? wanted.mtimeMs), new Date(wanted.mtimeMs));
    case 'truncate':
      return fs.truncate(path, wanted.size);
    case 'edit':
      return fs.edit(path, wanted.oldText, wanted.newText, wanted);
  }
}

export function addOpRoutes(api: Api): void {
  api.route(
    {
      id: 'changeTree',
      method: 'post',
      path: `${WORKSPACE}/ops`,
      summary: 'Change the tree. Answers with the stat of `to`, or else of `path`',
      access: 'agent',
      headers: CHANGE_HEADERS,
      body: OP,
      answer: STAT.partial().extend({ replacements: z.int().optional() }),
    },
    async (call) => {
      const { body } = call;
      const place = await call.place(body.path);
      const otherPath = 'to' in body ? body.to : body.op === 'link' ? body.target : undefined;
      const other = otherPath === undefined ? place : await call.place(otherPath);
      if (other.mount !== place.mount) throw crossesExchange();
      return call.change(place, body.op, async (ops) => {
        await checkConditions(ops, place.path, call.incoming.headers);
        const replacements = await perform(new Filesystem(within(place.actor, ops)), body, place.path, other.path);
        if (body.op === 'rmdir') return {};
        const follows = !['rename', 'symlink', 'link', 'copy'].includes(body.op);
        return {
          ...(await statOf(ops, await ops.stat(('to' in body ? other : place).path, follows), place)),
          replacements,
        };
      });
    },
  );
}
