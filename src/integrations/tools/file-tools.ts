import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import { parentPath } from '../../base/paths.js';
import { PERMISSIONS } from '../../fs/mode.js';
import type { Stats } from '../../fs/paths/stats.js';
import {
  define,
  encodingArgument,
  flagArgument,
  limitArgument,
  offsetArgument,
  pathArgument,
  textArgument,
} from './definition.js';
import { listPage, MAX_ITEMS, showName } from './pages.js';

/** Node skips what isn't base64, which would store other bytes than were meant. */
function fromBase64(text: string): Buffer {
  const bytes = Buffer.from(text, 'base64');
  if (bytes.toString('base64').replaceAll('=', '') === text.replace(/[\s=]/g, '')) return bytes;
  throw new SluiceError('EINVAL', 'The content is not base64.', 'Encode it, or leave the encoding out for text.');
}

/** For `catch`: gives one kind of failure the cure that this tool has for it. */
const curing =
  (code: string, cure: string) =>
  (error: unknown): never => {
    throw errorCode(error) === code ? new SluiceError(code, errorMessage(error), cure) : error;
  };

const typeOf = (stats: Stats): string =>
  stats.isFile() ? 'file' : stats.isDirectory() ? 'directory' : stats.isSymbolicLink() ? 'symlink' : 'special';

export const writeFile = define({
  name: 'write_file',
  description: 'Create a file, or replace all of its contents. To change a part of a file, use edit.',
  readOnly: false,
  shape: {
    path: pathArgument('The file'),
    content: textArgument('What it is to hold'),
    encoding: encodingArgument,
    create_dirs: flagArgument('Make missing parent directories; true by default'),
    append: flagArgument('Add to the end of the file instead'),
  },
  async run({ path, content, encoding, create_dirs, append }, { agent: { fs }, locate }) {
    const bytes = encoding === 'base64' ? fromBase64(content) : Buffer.from(content);
    if (create_dirs === false)
      await fs.access(parentPath(locate(path))).catch(curing('ENOENT', 'Make the directory, or set create_dirs=true.'));
    await fs.writeFile(locate(path), bytes, { flag: append ? 'a' : 'w' });
    return `${append ? 'Appended' : 'Wrote'} ${bytes.length} bytes to ${showName(path)}`;
  },
});

export const edit = define({
  name: 'edit',
  description: 'Replace exact text in a file. The text must be there just once, unless replace_all is set.',
  readOnly: false,
  shape: {
    path: pathArgument('The file'),
    old_text: textArgument('The text to replace, exactly as it is in the file'),
    new_text: textArgument('What takes its place'),
    replace_all: flagArgument('Replace it wherever it is'),
  },
  async run({ path, old_text, new_text, replace_all }, { agent, locate }) {
    const count = await agent.fs.edit(locate(path), old_text, new_text, { all: replace_all });
    return `Made ${count} ${count === 1 ? 'replacement' : 'replacements'} in ${showName(path)}`;
  },
});

export const readdir = define({
  name: 'readdir',
  description: "List a directory, one name a line. A directory's name ends in a slash.",
  readOnly: true,
  shape: { path: pathArgument('The directory'), offset: offsetArgument('names'), limit: limitArgument(MAX_ITEMS) },
  async run({ path, offset = 0, limit = MAX_ITEMS }, { agent, locate }) {
    const entries = (await agent.fs.readdirPlus(locate(path))).slice(offset, offset + limit + 1);
    const names = entries.map(({ name, stats }) => showName(stats.isDirectory() ? `${name}/` : name));
    return listPage(names, offset, limit, 'The directory is empty.');
  },
});

export const mkdir = define({
  name: 'mkdir',
  description: 'Make a directory, and any that are missing above it. One that exists is left as it is.',
  readOnly: false,
  shape: { path: pathArgument('The directory') },
  async run({ path }, { agent, locate }) {
    await agent.fs.mkdir(locate(path), { recursive: true });
    return `The directory ${showName(path)} is there`;
  },
});

export const remove = define({
  name: 'remove',
  description: 'Remove a file, a link or an empty directory.',
  readOnly: false,
  shape: { path: pathArgument('What to remove'), recursive: flagArgument('Remove a directory with all that is in it') },
  async run({ path, recursive }, { agent: { fs }, locate }) {
    const target = locate(path);
    if (recursive || !(await fs.lstat(target)).isDirectory()) await fs.rm(target, { recursive });
    else await fs.rmdir(target).catch(curing('ENOTEMPTY', 'To remove all that is in it, set recursive=true.'));
    return `Removed ${showName(path)}`;
  },
});

export const rename = define({
  name: 'rename',
  description: 'Move or rename a file or directory. Fails if the new path is taken, unless overwrite is set.',
  readOnly: false,
  shape: {
    from: pathArgument('What to move'),
    to: pathArgument('Its whole new path'),
    overwrite: flagArgument('Replace what is at the new path'),
  },
  async run({ from, to, overwrite = false }, { agent, locate }) {
    await agent.fs
      .rename(locate(from), locate(to), { overwrite })
      .catch(curing('EEXIST', `${showName(to)} is taken. Choose another path, or set overwrite=true to replace it.`));
    return `Moved ${showName(from)} to ${showName(to)}`;
  },
});

export const stat = define({
  name: 'stat',
  description:
    "Give a path's type, size in bytes, permissions and time of last change, as JSON. A link is not followed.",
  readOnly: true,
  shape: { path: pathArgument('A file, directory or link') },
  async run({ path }, { agent: { fs }, locate }) {
    const stats = await fs.lstat(locate(path));
    return JSON.stringify({
      type: typeOf(stats),
      size: stats.size,
      permissions: (stats.mode & PERMISSIONS).toString(8),
      modified: new Date(stats.mtimeMs),
      target: stats.isSymbolicLink() ? await fs.readlink(locate(path)) : undefined,
    });
  },
});

export const access = define({
  name: 'access',
  description: 'Say whether a path exists, as JSON.',
  readOnly: true,
  shape: { path: pathArgument('A file or directory') },
  run: async ({ path }, { agent, locate }) => JSON.stringify({ exists: await agent.fs.exists(locate(path)) }),
});
