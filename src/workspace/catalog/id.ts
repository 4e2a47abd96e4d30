import { SluiceError } from '../../base/errors.js';

const MAX_ID_LENGTH = 128;
export const ID = /^[A-Za-z0-9_-]+$/;

export function checkId(id: string): void {
  if (typeof id === 'string' && ID.test(id) && id.length <= MAX_ID_LENGTH) return;
  throw new SluiceError(
    'usage',
    `"${id}" can't be a workspace's id.`,
    `Use up to ${MAX_ID_LENGTH} alphanumeric characters, - and _.`,
  );
}
