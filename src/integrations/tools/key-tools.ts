import { z } from 'zod';
import { SluiceError } from '../../base/errors.js';
import { define, limitArgument, MAX_CONTENT_CHARACTERS, offsetArgument } from './definition.js';
import { listPage, MAX_ITEMS, showName, textPage } from './pages.js';

const MAX_KEY_CHARACTERS = 4096;
const key = z.string().max(MAX_KEY_CHARACTERS).describe('The key');

export const kvGet = define({
  name: 'kv_get',
  description: "Give the value of a key in the workspace's key-value store, as JSON.",
  readOnly: true,
  shape: { key, offset: offsetArgument('bytes') },
  async run({ key, offset = 0 }, { agent }) {
    const value: unknown = await agent.kv.get(key);
    return textPage(value === undefined ? [] : [Buffer.from(JSON.stringify(value))], offset, 'The key is not set.');
  },
});

export const kvSet = define({
  name: 'kv_set',
  description: "Set a key in the workspace's key-value store.",
  readOnly: false,
  shape: { key, value: z.unknown().describe('Any JSON value') },
  async run({ key, value }, { agent }) {
    if (JSON.stringify(value ?? null).length > MAX_CONTENT_CHARACTERS)
      throw new SluiceError('EFBIG', `The value is over ${MAX_CONTENT_CHARACTERS} characters.`, 'Keep it in a file.');
    await agent.kv.set(key, value);
    return `Set ${showName(key)}`;
  },
});

export const kvDelete = define({
  name: 'kv_delete',
  description: "Remove a key from the workspace's key-value store, if it is there.",
  readOnly: false,
  shape: { key },
  async run({ key }, { agent }) {
    await agent.kv.delete(key);
    return `Removed ${showName(key)}`;
  },
});

export const kvList = define({
  name: 'kv_list',
  description: "List the keys in the workspace's key-value store, one a line.",
  readOnly: true,
  shape: {
    prefix: key.optional().describe('Only keys that start with this'),
    offset: offsetArgument('keys'),
    limit: limitArgument(MAX_ITEMS),
  },
  async run({ prefix, offset = 0, limit = MAX_ITEMS }, { agent }) {
    const rows = (await agent.kv.list(prefix)).slice(offset, offset + limit + 1);
    return listPage(
      rows.map((row) => showName(row.key)),
      offset,
      limit,
      'No keys.',
    );
  },
});
