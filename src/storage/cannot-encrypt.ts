import { SluiceError } from '../base/errors.js';

export const cannotEncrypt = (store: string, cure: string): SluiceError =>
  new SluiceError(
    'ENOTSUP',
    `The gateway was given a key, but can't encrypt what it keeps in ${store}.`,
    cure,
    `Or have ${store} encrypt its own storage, and start without --key-file, SLUICE_KEY and AGENTFS_KEY.`,
  );
